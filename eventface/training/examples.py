"""What networks learn from: small labelled squares of the surface, or of pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from eventface.core.errors import EventfaceError
from eventface.formats.labels import is_ignored
from eventface.formats.outputs import naming, whole_file
from eventface.training.staging.scene import SIDE

# With less than this share of it in view, a face is not asked for. Below the second it has left.
LEAST_VISIBLE, GONE = 0.55, 0.25
SMALLEST_FACE = 19
"""In an example's pixels. A smaller one is neither asked for nor background."""
MOST_BOXES = 16


class Example(NamedTuple):
    image: np.ndarray
    """[SIDE, SIDE, channel], one byte a value."""
    faces: np.ndarray
    """[face, (x, y, w, h)]"""
    unclear: np.ndarray
    """Boxes that count neither as faces nor as background."""


class Examples(NamedTuple):
    """Many, as they are stored. Each has MOST_BOXES rows of either kind, filled up with NaN."""

    images: np.ndarray
    faces: np.ndarray
    unclear: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Examples:
        kept = [one for one in examples if max(len(one.faces), len(one.unclear)) <= MOST_BOXES]
        images = np.array([one.image for one in kept], np.uint8)
        faces, unclear = np.full((2, len(kept), MOST_BOXES, 4), np.nan, np.float32)
        for index, one in enumerate(kept):
            faces[index, : len(one.faces)] = one.faces
            unclear[index, : len(one.unclear)] = one.unclear
        return cls(images, faces, unclear)

    @classmethod
    def load(cls, path: Path) -> Examples:
        with naming(path), path.open("rb") as file:
            try:
                return cls(*(np.load(file) for _ in cls._fields))
            except (ValueError, EOFError) as error:
                raise EventfaceError(f"{path}: it is damaged; delete it") from error

    def save(self, path: Path) -> None:
        with whole_file(path) as unfinished, unfinished.open("wb") as file:
            for part in self:
                np.save(file, part)

    def each(self) -> list[Example]:
        return [
            Example(image, *(boxes[~np.isnan(boxes[:, 0])].astype(float) for boxes in both))
            for image, *both in zip(*self, strict=True)
        ]


def shrunk(image: np.ndarray, labels: np.ndarray) -> Example:
    """From a square of any size and type, which the image keeps."""
    boxes, scale = labels[:, :4], SIDE / len(image)
    low = np.maximum(boxes[:, :2], 0)
    high = np.maximum(np.minimum(boxes[:, :2] + boxes[:, 2:], len(image)), low)
    visible = (high - low).prod(1) / boxes[:, 2:].prod(1)
    is_clear = (visible >= LEAST_VISIBLE) & (boxes[:, 3] * scale >= SMALLEST_FACE)
    is_clear &= ~is_ignored(labels)
    small = np.atleast_3d(cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA))
    return Example(small, boxes[is_clear] * scale, boxes[~is_clear & (visible >= GONE)] * scale)
