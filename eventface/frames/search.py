"""Where the faces are, and whether there are any: the shipped backbone over a pyramid."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np

from eventface.detection.boxes import best_new
from eventface.detection.finder import Judged
from eventface.detection.layers import decode_boxes
from eventface.frames.backbone import Backbone
from eventface.frames.network import forward
from eventface.jit import kernel, subkernel

FIELD, FIELD_STEP, FIELD_FACE = 48, 8, 30.0
"""What one output sees, how far apart outputs lie, and the height of the face that they expect."""
SCALE_STEP = 2**0.5
# Faces may hang over the edge of the picture.
BORDER = 16
SAME_FACE_IOU = 0.3
BLENDING_LOG_ODDS = 2.0
# Taken off every log-odds, to put them on the scale that tracks expect.
CAUTION = 2.0
# A level is searched in strips of at most this many samples, which bounds the memory.
STRIP_SAMPLES = 5_000_000


class Pyramid:
    """A picture at halving sizes, made as needed, so that shrinking never aliases."""

    def __init__(self, image: np.ndarray) -> None:
        self._levels = [image]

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


class Level(NamedTuple):
    step: float
    size: tuple[int, int]


@functools.lru_cache(maxsize=8)
def levels(shape: tuple[int, ...], min_face: float) -> list[Level]:
    """Each finds faces within half a scale step of FIELD_FACE."""
    found, step = [], min_face * SCALE_STEP**0.5 / FIELD_FACE
    while step * FIELD_FACE < min(shape[:2]) * 1.2:
        width, height = (max(round(side / step) + 2 * BORDER, FIELD) for side in shape[1::-1])
        found.append(Level(step, (width, height)))
        step *= SCALE_STEP
    return found


def search(backbone: Backbone, pyramid: Pyramid, level: Level, lowest: float, most: int) -> Judged:
    corner, (width, height) = -BORDER * level.step, level.size
    rows, strips = STRIP_SAMPLES // width // FIELD_STEP * FIELD_STEP, []
    for top in range(0, height - FIELD + 1, rows):
        size = (width, min(rows + FIELD - FIELD_STEP, height - top))
        image = backbone.prepare(pyramid.cut(corner, corner + top * level.step, level.step, size))
        strips.append(forward(backbone.stages, image[None], linear_end=True)[-1].activations[0])
    outputs = strips[0] if len(strips) == 1 else np.concatenate(strips)
    return read_outputs(outputs, corner, corner, level.step, lowest, most)


@kernel
def read_outputs(
    outputs: np.ndarray, left: float, top: float, step: float, lowest: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best distinct faces in a map of the last stage, whose input began at (left, top)."""
    rows, columns = np.nonzero(outputs[:, :, 0] >= lowest + CAUTION)
    log_odds, boxes = _decode(outputs, rows, columns, left, top, step)
    kept = best_new(boxes, log_odds, -np.inf, most, boxes[:0], SAME_FACE_IOU)
    return log_odds[kept], boxes[kept]


@kernel
def blend_outputs(
    outputs: np.ndarray, left: float, top: float, step: float
) -> tuple[float, np.ndarray]:
    """The same for a map of one face. Taking the best box alone would hop between neighbours."""
    rows, columns = np.nonzero(np.ones(outputs.shape[:2], np.bool_))
    log_odds, boxes = _decode(outputs, rows, columns, left, top, step)
    weights = np.exp((log_odds - log_odds.max()) / BLENDING_LOG_ODDS)
    return log_odds.max(), (boxes * weights.reshape(-1, 1)).sum(0) / weights.sum()


@subkernel
def _decode(
    outputs: np.ndarray, rows: np.ndarray, columns: np.ndarray, left: float, top: float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    chosen, places = np.empty((rows.size, 5)), np.empty((rows.size, 3))
    for i in range(rows.size):
        chosen[i] = outputs[rows[i], columns[i], :5]
        places[i, 0] = left + (columns[i] * FIELD_STEP + FIELD / 2) * step
        places[i, 1] = top + (rows[i] * FIELD_STEP + FIELD / 2) * step
        places[i, 2] = FIELD_FACE * step
    return chosen[:, 0] - CAUTION, decode_boxes(chosen, places)
