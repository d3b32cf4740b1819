"""What the frame branch's own networks read: grey, freed of its brightness and contrast."""

import cv2
import numpy as np

# The sides of the boxes over which mean and spread are taken, and the spread of flat grey.
MEAN_BOX, SPREAD_BOX, FLAT_SPREAD = 11, 21, 3.0
SHADING_RANGE = (-3.0, 3.0)


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """[y, x, 1]"""
    detail = cv2.subtract(grey, cv2.boxFilter(grey, cv2.CV_32F, (MEAN_BOX,) * 2), dtype=cv2.CV_32F)
    detail /= cv2.blur(np.abs(detail), (SPREAD_BOX,) * 2) + np.float32(FLAT_SPREAD)
    return detail[..., None]


def middle_of(side: int) -> slice:
    return slice(side // 4, side - side // 4)


def with_shading(grey: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """[y, x, 2] for a square round a face. Broad shading is all that a blurred face has."""
    middle = middle_of(len(grey))
    mean, spread = (value.item() for value in cv2.meanStdDev(grey[middle, middle]))
    shading = (np.arange(256, dtype=np.float32) - mean) / (spread + FLAT_SPREAD)
    return cv2.merge([contrast, cv2.LUT(grey, shading.clip(*SHADING_RANGE))])
