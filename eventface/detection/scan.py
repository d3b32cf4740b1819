"""The search over place and scale, in active regions only."""

import math
from collections.abc import Iterable

import numpy as np

from eventface.detection.boxes import FACE_ASPECT, boxes_of, suppress
from eventface.detection.cascade import Cascade, find_peaks, in_groups, score_places
from eventface.detection.correlate import BlockCorrelator
from eventface.events.arrays import Size
from eventface.events.counts import TILE
from eventface.events.features import FACE_CELLS, WINDOW_CELLS, cell_features
from eventface.events.regions import summed_area, tile_span
from eventface.jit import kernel

SCALE_STEP = 2 ** (1 / 3)
SAME_PLACE_IOU = 0.4
_NO_BOXES = np.empty((0, 4))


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
        self._stages = (in_groups(cascade.filters), *cascade[1:])
        first_answer = cascade.floors[0] / max(cascade.votes[0], 1e-6)
        self._lowest = float(first_answer - cascade.biases[0]) if first_answer > -1 else -1e30
        self._first_filter = BlockCorrelator(cascade.filters[0])
        self.cells_scanned = 0
        """By the last call."""

    def propose(
        self,
        planes: np.ndarray,
        active: np.ndarray,
        sizes: Iterable[float],
        most: int,
        known: np.ndarray = _NO_BOXES,
    ) -> np.ndarray:
        """Rows of (centre x, centre y, size, score) for distinct new places, best first."""
        table, self.cells_scanned = summed_area(active), 0
        found = [np.empty((0, 4))]
        if table[-1, -1]:
            found += [self._scan_scale(planes, table, size) for size in sizes]
        places = np.concatenate(found)
        # The known boxes go first, so that they suppress whatever lies on them.
        best_first = np.argsort(
            np.concatenate([np.full(len(known), -np.inf), -places[:, 3]]), kind="stable"
        )
        kept = suppress(
            np.vstack([known, boxes_of(places)]), best_first, SAME_PLACE_IOU, most + len(known)
        )
        return places[kept[kept >= len(known)] - len(known)]

    def _scan_scale(self, planes: np.ndarray, table: np.ndarray, size: float) -> np.ndarray:
        cell = size / FACE_CELLS
        first_column, first_row, wanted = _wanted_centres(table, size)
        left, top = (first_column - WINDOW_CELLS / 2) * cell, (first_row - WINDOW_CELLS / 2) * cell
        rows, columns = wanted.shape[0] + WINDOW_CELLS - 1, wanted.shape[1] + WINDOW_CELLS - 1
        features = cell_features(planes, left, top, cell, rows, columns)
        self.cells_scanned += rows * columns
        response = self._first_filter.correlate(features, wanted)
        peaks = find_peaks(response, wanted, self._lowest, columns)
        corners, scores = score_places(features, peaks, *self._stages)
        return _as_places(corners, scores, columns, first_column, first_row, size)


@kernel
def _wanted_centres(table: np.ndarray, size: float) -> tuple[int, int, np.ndarray]:
    """The cell corners round which a face would hold an active tile: first column, row, mask."""
    first_row, row_spans = _spans(table[:, -1], size / FACE_CELLS, 0.4 * size)
    first_column, column_spans = _spans(table[-1], size / FACE_CELLS, 0.3 * size)
    wanted = np.empty((len(row_spans), len(column_spans)), np.bool_)
    for row in range(len(row_spans)):
        above, below = table[row_spans[row, 0]], table[row_spans[row, 1]]
        for column in range(len(column_spans)):
            left, right = column_spans[column, 0], column_spans[column, 1]
            wanted[row, column] = below[right] - below[left] > above[right] - above[left]
    return first_column, first_row, wanted


@kernel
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
def _as_places(
    corners: np.ndarray,
    scores: np.ndarray,
    columns: int,
    first_column: int,
    first_row: int,
    size: float,
) -> np.ndarray:
    places = np.empty((corners.size, 4))
    for i in range(corners.size):
        row, column = divmod(np.int64(corners[i]), columns)
        places[i, 0] = (first_column + column) * size / FACE_CELLS
        places[i, 1] = (first_row + row) * size / FACE_CELLS
        places[i, 2], places[i, 3] = size, scores[i]
    return places
