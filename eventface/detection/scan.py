"""The search over place and scale, in active regions only."""

import math
from collections.abc import Sequence

import numpy as np

from eventface.compute.boxes import FACE_ASPECT, NMS_IOU, boxes_of, non_max_suppression
from eventface.compute.jit import kernel, subkernel
from eventface.core.detections import NO_BOXES
from eventface.core.events import Size
from eventface.detection.cascade import Cascade, paired_filters, score_candidates
from eventface.detection.correlate import correlate, find_peaks
from eventface.events.counts import TILE
from eventface.events.decay import FadingSurface
from eventface.events.features import CHANNEL_PAIRS, FACE_CELLS, WINDOW_CELLS, cell_features
from eventface.events.regions import summed_area, tile_span

SCALE_STEP = 2 ** (1 / 3)
CELLS_PER_SIZE = 300
"""Setting up one size costs as much as scanning this many cells."""


def face_sizes(size: Size, min_face: float) -> list[float]:
    """The heights searched: from `min_face` until a face fills the sensor."""
    largest = min(size[1], size[0] / FACE_ASPECT)
    steps = round(math.log(largest / min_face, SCALE_STEP))
    return [min_face * SCALE_STEP**step for step in range(steps + 1)]


def cells_to_scan(size: Size, face: float) -> float:
    cell = face / FACE_CELLS
    return (size[0] / cell + WINDOW_CELLS) * (size[1] / cell + WINDOW_CELLS)


class Scanner:
    def __init__(self, cascade: Cascade) -> None:
        groups, units = paired_filters(cascade.filters)
        self._stages = (groups, units, *cascade[1:])
        self._first_filter = groups[0, :, 0].copy()
        first_answer = cascade.floors[0] / max(cascade.votes[0], 1e-6)
        lowest = (first_answer - cascade.biases[0]) / units[0]
        self._lowest = float(lowest) if first_answer > -1 else -(2.0**31)

    def scan(
        self, fading: FadingSurface, active: np.ndarray, sizes: Sequence[float]
    ) -> tuple[list[np.ndarray], int]:
        """For each size, rows of (centre x, centre y, size, score); and the cells that it took."""
        table, found, cells = summed_area(active), [], 0
        for size in sizes if table[-1, -1] else ():
            first_column, first_row, wanted = _wanted_centres(table, size)
            cell, margin = size / FACE_CELLS, WINDOW_CELLS / 2
            left, top = (first_column - margin) * cell, (first_row - margin) * cell
            columns, rows = wanted.shape[0] + WINDOW_CELLS - 1, wanted.shape[1] + WINDOW_CELLS - 1
            features = cell_features(fading, left, top, cell, rows, columns)
            pitch = CHANNEL_PAIRS * features.shape[2]
            response = correlate(self._first_filter, features, wanted)
            peaks = find_peaks(response, wanted, self._lowest, pitch)
            corners, scores = score_candidates(features, peaks, *self._stages)
            found.append(_as_candidates(corners, scores, pitch, first_column, first_row, size))
            cells += rows * columns + CELLS_PER_SIZE
        return found, cells


def best_candidates(
    found: Sequence[np.ndarray], most: int, known: np.ndarray = NO_BOXES
) -> np.ndarray:
    """Up to `most` distinct candidates from a scan, best first, that lie on no `known` box."""
    candidates = np.concatenate([NO_BOXES, *found])
    boxes, scores = boxes_of(candidates), candidates[:, 3].copy()
    return candidates[non_max_suppression(boxes, scores, -np.inf, most, known, NMS_IOU), :3]


@kernel
def _wanted_centres(table: np.ndarray, size: float) -> tuple[int, int, np.ndarray]:
    """The cell corners round which a face would hold an active tile: first column, row, mask."""
    first_row, row_spans = _spans(table[:, -1].copy(), size / FACE_CELLS, 0.4 * size)
    first_column, column_spans = _spans(table[-1], size / FACE_CELLS, 0.3 * size)
    wanted = np.empty((len(column_spans), len(row_spans)), np.bool_)
    for row in range(len(row_spans)):
        above, below = table[row_spans[row, 0]], table[row_spans[row, 1]]
        for column in range(len(column_spans)):
            left, right = column_spans[column, 0], column_spans[column, 1]
            wanted[column, row] = below[right] - below[left] > above[right] - above[left]
    return first_column, first_row, wanted


@subkernel
def _spans(running: np.ndarray, cell: float, reach: float) -> tuple[int, np.ndarray]:
    """Along one axis: the first centre near activity, and the tiles in reach of each from there."""
    tiles = running.size - 1
    low, high = np.argmax(running > 0) - 1, np.argmax(running == running[-1])
    first = int(max(low * TILE - reach, 0) / cell)
    spans = np.empty((int(min(high * TILE + reach, tiles * TILE) / cell) - first + 1, 2), np.int64)
    for i in range(len(spans)):
        centre = (first + i) * cell
        spans[i, 0], spans[i, 1] = tile_span(centre - reach, centre + reach, tiles)
    return first, spans


@kernel
def _as_candidates(
    corners: np.ndarray,
    scores: np.ndarray,
    pitch: int,
    first_column: int,
    first_row: int,
    size: float,
) -> np.ndarray:
    candidates = np.empty((corners.size, 4))
    for i in range(corners.size):
        column, row = divmod(np.int64(corners[i]), pitch)
        candidates[i, 0] = (first_column + column) * size / FACE_CELLS
        candidates[i, 1] = (first_row + row) * size / FACE_CELLS
        candidates[i, 2], candidates[i, 3] = size, scores[i]
    return candidates
