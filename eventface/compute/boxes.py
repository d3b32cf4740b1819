"""Boxes (x, y, w, h), candidates (centre x, centre y, size), and their overlaps."""

import numpy as np

from eventface.compute.jit import kernel, subkernel

FACE_ASPECT = 0.75
"""Width over height of an upright face, forehead to chin."""
HEAD_MARGIN = 0.25
"""What hair adds to a face, as a share of its size."""
NMS_IOU = 0.4
"""Two boxes that overlap more than this are on one face."""
CENTRED_IOU = 0.82
"""A face is verified again if its new box overlaps the one that it was seen in less than this."""
SMALLEST_SHARE = 0.6
"""Of `min_face`. Boxes are kept down to this, so that a face at the limit does not come and go."""


@subkernel
def candidates_of(boxes: np.ndarray) -> np.ndarray:
    candidates = np.empty((len(boxes), 3))
    for i in range(len(boxes)):
        x, y, w, h = boxes[i]
        candidates[i, 0], candidates[i, 1] = x + w / 2, y + h / 2
        candidates[i, 2] = np.sqrt(w * h / FACE_ASPECT)
    return candidates


@subkernel
def boxes_of(candidates: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(candidates), 4))
    for i in range(len(candidates)):
        w, h = candidates[i, 2] * FACE_ASPECT, candidates[i, 2]
        boxes[i, 0], boxes[i, 1] = candidates[i, 0] - w / 2, candidates[i, 1] - h / 2
        boxes[i, 2], boxes[i, 3] = w, h
    return boxes


@subkernel
def iou(a: np.ndarray, b: np.ndarray) -> float:
    w = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    h = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    shared = max(w, 0.0) * max(h, 0.0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


@kernel
def iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    out = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            out[i, j] = iou(first[i], second[j])
    return out


@subkernel
def non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    lowest: float,
    most: int,
    known: np.ndarray,
    same_iou: float,
) -> np.ndarray:
    """Indices of up to `most` distinct boxes, best first, that are none of the `known` ones."""
    left, kept, count = scores.copy(), np.empty(most, np.int64), 0
    while count < most and len(left) and left.max() > lowest:
        best = left.argmax()
        box, left[best], is_new = boxes[best], lowest, True
        for i in range(len(known)):
            is_new &= iou(box, known[i]) <= same_iou
        for i in range(count):
            is_new &= iou(box, boxes[kept[i]]) <= same_iou
        kept[count] = best
        count += is_new
    return kept[:count]


@kernel
def distinct(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Indices of the best box on each face, best first."""
    return non_max_suppression(boxes, scores, -np.inf, len(boxes), boxes[:0], NMS_IOU)
