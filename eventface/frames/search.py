"""Where faces may be: the backbone over a pyramid."""

import functools
from typing import NamedTuple

import numpy as np

from eventface.compute.boxes import non_max_suppression
from eventface.compute.jit import kernel, subkernel
from eventface.compute.layers import decode_boxes
from eventface.core.images import Pyramid
from eventface.frames.backbone import Backbone

FIELD, FIELD_STEP, FIELD_FACE = 48, 8, 30.0
"""What one output sees, how far apart outputs lie, and the height of the face that they expect."""
SCALE_STEP = 2**0.5
# Faces may hang over the edge of the picture.
BORDER = 16
SAME_FACE_IOU = 0.3
BLENDING_LOGIT = 2.0
PROPOSING_LOGIT = -2.0
# The most that a level proposes grows with its size, so that a crowd is found whole.
OUTPUTS_PER_CANDIDATE, FEWEST_CANDIDATES = 50, 16
# A level is searched in strips of at most this many samples, which bounds the memory.
STRIP_SAMPLES = 5_000_000


class Level(NamedTuple):
    step: float
    size: tuple[int, int]

    def suits(self, face_height: float) -> bool:
        return 1 / SCALE_STEP < face_height / (self.step * FIELD_FACE) < SCALE_STEP


@functools.lru_cache(maxsize=8)
def levels(shape: tuple[int, ...], min_face: float) -> list[Level]:
    """Each finds faces within half a scale step of FIELD_FACE."""
    found, step = [], min_face * SCALE_STEP**0.5 / FIELD_FACE
    while step * FIELD_FACE < min(shape[:2]) * 1.2:
        width, height = (max(round(side / step) + 2 * BORDER, FIELD) for side in shape[1::-1])
        found.append(Level(step, (width, height)))
        step *= SCALE_STEP
    return found


def search(backbone: Backbone, pyramid: Pyramid, level: Level) -> np.ndarray:
    """The boxes of what may be faces, best first."""
    corner, (width, height) = -BORDER * level.step, level.size
    rows, strips = STRIP_SAMPLES // width // FIELD_STEP * FIELD_STEP, []
    for top in range(0, height - FIELD + 1, rows):
        size = (width, min(rows + FIELD - FIELD_STEP, height - top))
        image = backbone.prepare(pyramid.cut(corner, corner + top * level.step, level.step, size))
        strips.append(backbone.network(image[None])[0])
    outputs = strips[0] if len(strips) == 1 else np.concatenate(strips)
    most = max(outputs[..., 0].size // OUTPUTS_PER_CANDIDATE, FEWEST_CANDIDATES)
    return read_outputs(outputs, corner, corner, level.step, PROPOSING_LOGIT, most)[1]


@kernel
def read_outputs(
    outputs: np.ndarray, left: float, top: float, step: float, lowest: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best distinct faces in a map of the last layer, whose input began at (left, top)."""
    rows, columns = np.nonzero(outputs[:, :, 0] >= lowest)
    logits, boxes = _decode(outputs, rows, columns, left, top, step)
    kept = non_max_suppression(boxes, logits, -np.inf, most, boxes[:0], SAME_FACE_IOU)
    return logits[kept], boxes[kept]


@kernel
def blend_outputs(outputs: np.ndarray, x: float, y: float, step: float) -> tuple[float, np.ndarray]:
    """The same for a map centred on one face. The best box alone would hop between neighbours."""
    reach = (FIELD + (len(outputs) - 1) * FIELD_STEP) * step / 2
    rows, columns = np.nonzero(np.ones(outputs.shape[:2], np.bool_))
    logits, boxes = _decode(outputs, rows, columns, x - reach, y - reach, step)
    weights = np.exp((logits - logits.max()) / BLENDING_LOGIT)
    return logits.max(), (boxes * weights.reshape(-1, 1)).sum(0) / weights.sum()


@subkernel
def _decode(
    outputs: np.ndarray, rows: np.ndarray, columns: np.ndarray, left: float, top: float, step: float
) -> tuple[np.ndarray, np.ndarray]:
    chosen, candidates = np.empty((rows.size, 5)), np.empty((rows.size, 3))
    for i in range(rows.size):
        chosen[i] = outputs[rows[i], columns[i], :5]
        candidates[i, 0] = left + (columns[i] * FIELD_STEP + FIELD / 2) * step
        candidates[i, 1] = top + (rows[i] * FIELD_STEP + FIELD / 2) * step
        candidates[i, 2] = FIELD_FACE * step
    return chosen[:, 0], decode_boxes(chosen, candidates)
