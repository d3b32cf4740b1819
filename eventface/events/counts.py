"""ON and OFF count matrices of one window."""

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import inlined, kernel
from eventface.core.events import Events, Size
from eventface.events.denoise import Denoiser, State, sift

TILE = 8
"""Activity is measured, and work is skipped, in squares of this many pixels a side."""
TILE_CELLS = 2 * TILE * TILE
# Events go through each step in batches, so that the arithmetic runs in vectors.
_BATCH = 256
_NEARLY_FULL = np.uint16(np.iinfo(np.uint16).max - 1)


def tile_grid(size: Size) -> tuple[int, int]:
    """Rows and columns."""
    return -(-size[1] // TILE), -(-size[0] // TILE)


class Counts:
    def __init__(self, size: Size) -> None:
        self.size = size
        rows, columns = tile_grid(size)
        self.tiles = np.zeros((rows, columns, 2, TILE, TILE), np.uint16)
        """[row, column, polarity, y, x], OFF first. A *cell* is a flat index into it."""
        self.touched = np.zeros((rows, columns), np.bool_)
        self.outside = 0
        """Events that lay outside the sensor, since the start."""

    def add(
        self, events: Events, first: int, span_us: tuple[int, int], denoiser: Denoiser | None
    ) -> int:
        """Count from index `first` up to the first event outside the half-open span: its index."""
        state = denoiser.state if denoiser else None
        stop, outside = _count(
            tuple(events), first, span_us, self.size, state, self.tiles, self.touched
        )
        self.outside += outside
        return stop

    def matrices(self) -> np.ndarray:
        """[polarity, y, x], padded to whole tiles."""
        return self.tiles.transpose(2, 0, 3, 1, 4).reshape(2, len(self.tiles) * TILE, -1)


@kernel
def _count(
    events: tuple,
    first: int,
    span_us: tuple[int, int],
    size: Size,
    denoising: State | None,
    tiles: np.ndarray,
    touched: np.ndarray,
) -> tuple[int, int]:
    (t_us, xs, ys, on), counts, marks = events, tiles.reshape(-1), touched.reshape(-1)
    batch, scratch = np.empty(_BATCH, np.int32), np.empty((4, _BATCH), np.uint32)
    outside, length = 0, _BATCH
    while length == _BATCH:
        length = kept = _within(t_us, first, span_us)
        cells = batch[:length]
        lost = _locate(events, first, size, cells)
        if denoising is not None:
            kept = sift(events, first, cells, denoising, scratch)
        elif lost:
            kept = 0
            for i in range(length):
                cells[kept] = cells[i]
                kept += cells[i] >= 0
        for i in range(kept):
            if i % 16 == 0:  # Spread out like this, fetching later events overlaps with counting.
                ahead = first + i + 3 * _BATCH
                simd.prefetch(t_us, ahead)
                simd.prefetch(t_us, ahead + 8)
                simd.prefetch(xs, ahead)
                simd.prefetch(ys, ahead)
                simd.prefetch(on, ahead)
            cell = np.uint64(np.uint32(cells[i]))
            counts[cell] = min(counts[cell], _NEARLY_FULL) + 1
            marks[cell // np.uint64(TILE_CELLS)] = True
        outside += lost
        first += length
    return first, outside


@inlined
def _within(t_us: np.ndarray, first: int, span_us: tuple[int, int]) -> int:
    """How many events in a row, up to a batch, lie in the span."""
    # Unsigned, one comparison checks both ends of a range.
    length_us, latest_us = np.uint64(span_us[1] - span_us[0]), np.uint64(0)
    count = min(_BATCH, t_us.size - first)
    for i in range(count):
        latest_us = max(latest_us, np.uint64(t_us[np.uint64(first + i)] - span_us[0]))
    if latest_us >= length_us:
        count = 0
        while np.uint64(t_us[first + count] - span_us[0]) < length_us:
            count += 1
    return count


@inlined
def _locate(events: tuple, first: int, size: Size, cells: np.ndarray) -> int:
    """Fill in the cells of the events from `first` on, or -1 outside the sensor: how many are."""
    (_, xs, ys, on), narrow = events, np.uint32
    columns, outside = narrow(-(-size[0] // TILE)), narrow(0)
    for i in range(cells.size):
        event = np.uint64(first + i)
        x, y = narrow(xs[event]), narrow(ys[event])
        tile = narrow(narrow(y // TILE) * columns + narrow(x // TILE))
        within = narrow(
            narrow(y % TILE) * TILE + narrow(x % TILE) + narrow(on[event]) * TILE * TILE
        )
        is_outside = (x >= narrow(size[0])) | (y >= narrow(size[1]))
        cell = np.int32(tile * TILE_CELLS + within)
        cells[i] = np.int32(-1) if is_outside else cell
        outside = narrow(outside + is_outside)
    return int(outside)
