"""The image pyramid, from which every square of a frame is cut."""

import math

import cv2
import numpy as np


class Pyramid:
    """A picture at halving sizes, made as needed, so that shrinking never aliases."""

    def __init__(self, image: np.ndarray) -> None:
        self._levels = [image]
        self.size = (image.shape[1], image.shape[0])

    def _nearest(self, step: float) -> tuple[np.ndarray, int]:
        level = max(int(math.log2(step * 1.3)), 0)
        while len(self._levels) <= level and min(self._levels[-1].shape[:2]) >= 2:
            finer = self._levels[-1]
            even = finer[: len(finer) // 2 * 2, : finer.shape[1] // 2 * 2]
            self._levels.append(
                cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            )
        level = min(level, len(self._levels) - 1)
        return self._levels[level], 2**level

    def cut(self, left: float, top: float, step: float, size: tuple[int, int]) -> np.ndarray:
        """Samples `step` pixels apart, from the corner (left, top)."""
        image, scale = self._nearest(step)
        corner = (np.array([left, top]) + step / 2) / scale - 0.5
        matrix = np.array([[step / scale, 0, corner[0]], [0, step / scale, corner[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def thumbnail(self, size: tuple[int, int]) -> np.ndarray:
        return cv2.resize(
            self._nearest(max(self._levels[0].shape[1] / size[0] / 2, 1))[0],
            size,
            interpolation=cv2.INTER_AREA,
        )

    def around(self, x: float, y: float, step: float, side: int) -> np.ndarray:
        return self.cut(x - step * side / 2, y - step * side / 2, step, (side, side))
