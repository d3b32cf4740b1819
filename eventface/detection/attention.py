"""Which tiles are waiting for a scan, and which have just woken."""

import numpy as np

from eventface.compute.boxes import HEAD_MARGIN
from eventface.compute.jit import inlined, kernel
from eventface.events.regions import tile_span
from eventface.events.surface import Surface

PARTNER_TILES = 3
"""Noise trips a lone tile now and then. A face trips another this near, and so many in all."""
PARTNER_US = 300_000
BUSY_TILE_HZ = 500
"""A tile that turns this busy, after so long asleep, may show a newcomer."""
ASLEEP_US = 1_000_000
LONG_AGO_US, _ALL_GROUPS = -(2**62), 0xFF


class Tiles:
    def __init__(self, grid: tuple[int, int]) -> None:
        self._waiting = np.zeros(grid, np.uint8)
        """A bit for each scale group."""
        self._wanted = 0
        """The bits that any tile had when last watched. In a still scene, most calls end there."""
        self._active_us, self._busy_us = np.full((2, *grid), LONG_AGO_US)

    def watch(self, surface: Surface, known: np.ndarray) -> float:
        """Note what has changed. The share of tiles that woke, away from the `known` boxes."""
        now_us, busy = surface.closed_us, BUSY_TILE_HZ * surface.window_us / 1e6
        self._wanted = _mark(surface.take_active_tiles(), now_us, self._active_us, self._waiting)
        return _woken_share(surface.activity, busy, now_us, self._busy_us, known)

    def take(self, group: int, known: np.ndarray, *, priority: bool) -> np.ndarray | None:
        """The tiles that wait for this scale group, if any. What is not taken goes on waiting.

        A priority scan leaves the head and shoulders of the `known` faces. The sweep leaves only
        the faces, and specks, which would stretch it over the whole sensor.
        """
        if not self._wanted >> group & 1:
            return None
        margin, fewest = (HEAD_MARGIN, 1) if priority else (0.0, PARTNER_TILES + 1)
        return _take(self._waiting, 1 << group, known, margin, fewest)


@inlined
def _fill_around(tiles: np.ndarray, boxes: np.ndarray, margin: float, value: int) -> None:
    """The margin is a share of the box's size, and twice that below, for the neck."""
    for i in range(len(boxes)):
        x, y, w, h = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        top, bottom = tile_span(y - margin * h, y + h + 2 * margin * h, tiles.shape[0])
        left, right = tile_span(x - margin * w, x + w + margin * w, tiles.shape[1])
        for row in range(top, bottom):
            for column in range(left, right):
                tiles[np.uint64(row), np.uint64(column)] = value


@inlined
def _near(tile: int, grid: tuple[int, int]) -> tuple[range, range]:
    rows, columns = grid
    row, column = tile // columns, tile % columns
    return (
        range(max(row - PARTNER_TILES, 0), min(row + PARTNER_TILES + 1, rows)),
        range(max(column - PARTNER_TILES, 0), min(column + PARTNER_TILES + 1, columns)),
    )


@kernel
def _mark(active: np.ndarray, now_us: int, active_us: np.ndarray, waiting: np.ndarray) -> int:
    """Active tiles begin to wait if they were active a moment ago too, or have a partner."""
    times, marks = active_us.reshape(-1), waiting.reshape(-1)
    for tile in active:
        if abs(now_us - times[tile]) <= PARTNER_US:
            marks[tile] = _ALL_GROUPS
        times[tile] = now_us
    for tile in active:
        if marks[tile] != _ALL_GROUPS:
            (rows, columns), recent = _near(tile, waiting.shape), 0
            for row in rows:
                for column in columns:
                    recent += abs(now_us - active_us[row, column]) <= PARTNER_US
            if recent > 1:
                marks[tile] = _ALL_GROUPS
    wanted = 0
    for tile in range(marks.size):
        wanted |= marks[tile]
    return wanted


@kernel
def _woken_share(
    activity: np.ndarray, busy: float, now_us: int, busy_us: np.ndarray, known: np.ndarray
) -> float:
    _fill_around(busy_us, known, HEAD_MARGIN, now_us)
    events, times, woken = activity.reshape(-1), busy_us.reshape(-1), 0
    for tile in range(events.size):
        is_busy = events[tile] >= busy
        woken += is_busy & (abs(now_us - times[tile]) > ASLEEP_US)
        times[tile] = now_us if is_busy else times[tile]
    return woken / events.size


@kernel
def _take(
    waiting: np.ndarray, bit: int, known: np.ndarray, margin: float, fewest: int
) -> np.ndarray | None:
    tiles = np.empty(waiting.shape, np.bool_)
    marks, taken, count = waiting.reshape(-1), tiles.reshape(-1), 0
    for tile in range(marks.size):
        taken[tile] = marks[tile] & bit
    _fill_around(tiles, known, margin, False)
    for tile in range(marks.size if fewest > 1 else 0):
        if taken[tile]:
            (rows, columns), around = _near(tile, waiting.shape), 0
            for row in rows:
                if around >= fewest:
                    break
                for column in columns:
                    around += waiting[row, column] & bit > 0
            taken[tile] = around >= fewest
    for tile in range(marks.size):
        marks[tile] ^= bit * taken[tile]
        count += taken[tile]
    return tiles if count else None
