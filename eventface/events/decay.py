"""The surface: sums of count matrices that fade with local activity as well as with time.

A still head makes almost no events. Fading by activity keeps its last picture, while a moving one
does not smear. The idea is that of LADS (Kielty et al.).
"""

from typing import Any, NamedTuple

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import inlined, kernel, subkernel
from eventface.events.counts import TILE, TILE_CELLS

# The last axis of a surface. One pixel is one short SIMD vector.
PLANES = 4
SIGNED, UNSIGNED, RECENT_SIGNED, RECENT_UNSIGNED = range(PLANES)
# Each plane is multiplied by exp(-(per_event * events per pixel nearby + per_second * seconds)).
FADE_PER_EVENT = np.array([0.4, 0.8, 1.6, 3.2], np.float32)
FADE_PER_SECOND = np.array([0.3, 0.5, 1.5, 5.0], np.float32)
# Keeps one harsh edge or lamp from drowning the face beside it.
CLIP = 8.0
# A silent tile is read as it is until its fastest plane has this much decay pending.
SMALLEST_FADE = 0.25
LEVELS = 3
EVENTS, SECONDS = range(2)
# Values this small become zero, before they turn denormal and slow the CPU down.
_ROUNDING = 2.0**-6

_WITH_SIGN = np.array([1, 0, 1, 0], np.float32)
_TILE_PIXELS, _TILE_ROW, _TWO_ROWS = TILE * TILE, TILE * PLANES, 2 * TILE
_HALF_ROW, _QUARTER_ROW = _TILE_ROW // 2, _TILE_ROW // 4
_upper_row, _lower_row = map(simd.picker, np.arange(_TWO_ROWS).repeat(PLANES).reshape(2, -1))
_pairs = np.arange(_TILE_ROW).reshape(-1, 2, PLANES).swapaxes(0, 1).reshape(2, -1)
_even, _odd = map(simd.picker, _pairs)
_even_of_half, _odd_of_half = map(simd.picker, _pairs[:, :_QUARTER_ROW])


class FadingSurface(NamedTuple):
    """A surface, and its means over squares of 2 and 4 pixels, in which large faces are read.

    A tile fades when events fall on it or it is read, so a silent sensor costs next to nothing.
    """

    levels: tuple[np.ndarray, ...]
    """Each [y, x, plane], and a multiple of TILE wide."""
    pending: np.ndarray
    """[level, EVENTS or SECONDS, row, column]: the decay that each tile has yet to undergo."""


def empty_surface(rows: int, columns: int) -> FadingSurface:
    shapes = [(rows * TILE >> n, -(-columns >> n) * TILE, PLANES) for n in range(LEVELS)]
    levels = tuple(simd.aligned(np.zeros(shape, np.float32)) for shape in shapes)
    return FadingSurface(levels, np.zeros((LEVELS, 2, rows, columns), np.float32))


@subkernel
def still(planes: np.ndarray) -> FadingSurface:
    """Planes of whole tiles, as a surface of one level with no decay pending."""
    return FadingSurface(
        (planes,), np.zeros((1, 2, len(planes) // TILE, planes.shape[1] // TILE), np.float32)
    )


@inlined
def _fade(events: float, seconds: float) -> Any:
    return (
        simd.load(FADE_PER_EVENT, 0, PLANES) * events
        + simd.load(FADE_PER_SECOND, 0, PLANES) * seconds
    )


@inlined
def _kept(fade: Any) -> Any:
    """exp(-fade), as the 16th power of a short series."""
    x = np.minimum(fade, 40.0) * (1 / 16)
    kept = 1.0 / (1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6))))
    for _ in range(4):
        kept *= kept
    return kept


@kernel
def measure_activity(tiles: np.ndarray, touched: np.ndarray, activity: np.ndarray) -> None:
    """The sum of |ON - OFF| over each tile. Flicker cancels out of it."""
    marks, sums = touched.reshape(-1), activity.reshape(-1)
    for tile in range(marks.size):
        sums[tile] = 0
        if marks[tile]:
            off = simd.load(tiles, tile * TILE_CELLS, _TILE_PIXELS)
            on = simd.load(tiles, tile * TILE_CELLS + _TILE_PIXELS, _TILE_PIXELS)
            sums[tile] = simd.total(abs(on - off))


@kernel
def accumulate(
    fading: FadingSurface,
    tiles: np.ndarray,
    touched: np.ndarray,
    nearby: np.ndarray,
    seconds: float,
) -> None:
    """Fade by one window, add its counts, and clear them. `nearby` is in events per pixel."""
    (full, half, quarter), pending = fading.levels, fading.pending.reshape(LEVELS, 2, -1)
    events, marks, counts = nearby.reshape(-1), touched.reshape(-1), tiles.reshape(-1)
    for level in range(LEVELS):
        pending_events, pending_seconds = pending[level, EVENTS], pending[level, SECONDS]
        for i in range(marks.size):
            pending_events[i] += events[i]
            pending_seconds[i] += np.float32(seconds)
    rows, columns = touched.shape
    full_pitch, half_pitch, quarter_pitch = full[0].size, half[0].size, quarter[0].size
    for row in range(rows):
        for column in range(columns):
            tile = np.uint64(row * columns + column)
            if not marks[tile]:
                continue
            kept = _kept(_fade(pending[0, EVENTS, tile], pending[0, SECONDS, tile]))
            # Events arrive throughout the window, so the early ones have faded too.
            gain = 1.0 / (1.0 + _fade(events[tile], seconds) * 0.5)
            signed = gain * simd.load(_WITH_SIGN, 0, PLANES)
            how, cell = (kept, signed, gain - signed), np.int64(tile) * TILE_CELLS
            pair = simd.zeros(_HALF_ROW)
            for y in range(TILE // 2):
                off = simd.load(counts, cell + y * _TWO_ROWS, _TWO_ROWS)
                net = simd.load(counts, cell + y * _TWO_ROWS + _TILE_PIXELS, _TWO_ROWS) - off
                at = (row * TILE + 2 * y) * full_pitch + column * _TILE_ROW
                upper = _updated(simd.load(full, at, _TILE_ROW), _upper_row(net), how)
                lower = _updated(simd.load(full, at + full_pitch, _TILE_ROW), _lower_row(net), how)
                simd.store(full, at, upper)
                simd.store(full, at + full_pitch, lower)
                means = (_even(upper + lower) + _odd(upper + lower)) * 0.25
                simd.store(half, (row * TILE // 2 + y) * half_pitch + column * _HALF_ROW, means)
                pair += means
                if y % 2:
                    at = (row * TILE // 4 + y // 2) * quarter_pitch + column * _QUARTER_ROW
                    simd.store(quarter, at, (_even_of_half(pair) + _odd_of_half(pair)) * 0.25)
                    pair = simd.zeros(_HALF_ROW)
            for offset in range(TILE_CELLS):
                counts[np.uint64(cell + offset)] = 0
            for level in range(LEVELS):
                pending[level, EVENTS, tile] = pending[level, SECONDS, tile] = 0
            marks[tile] = False


@inlined
def _faded(values: Any, kept: Any) -> Any:
    return values * kept + _ROUNDING - _ROUNDING


@inlined
def _updated(values: Any, net: Any, how: tuple) -> Any:
    kept, signed_gain, unsigned_gain = how
    values = _faded(values, kept) + net * signed_gain + abs(net) * unsigned_gain
    return np.maximum(np.minimum(values, CLIP), -CLIP)


@subkernel
def apply_decay(
    planes: np.ndarray, pending: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]
) -> None:
    """Fade these ranges of the tiles of one level, where enough is pending to show."""
    side, pitch = len(planes) // pending.shape[1], planes.shape[1] * PLANES
    for row in range(rows[0], rows[1]):
        events, seconds = pending[EVENTS, row], pending[SECONDS, row]
        for column in range(columns[0], columns[1]):
            tile = np.uint64(column)
            if (
                FADE_PER_EVENT[-1] * events[tile] + FADE_PER_SECOND[-1] * seconds[tile]
                < SMALLEST_FADE
            ):
                continue
            kept = _kept(_fade(events[tile], seconds[tile]))
            events[tile] = seconds[tile] = 0
            for y in range(row * side, (row + 1) * side):
                at = y * pitch + column * side * PLANES
                if side == TILE:
                    simd.store(planes, at, _faded(simd.load(planes, at, _TILE_ROW), kept))
                elif side == TILE // 2:
                    simd.store(planes, at, _faded(simd.load(planes, at, _HALF_ROW), kept))
                else:
                    simd.store(planes, at, _faded(simd.load(planes, at, _QUARTER_ROW), kept))


@kernel
def erase(planes: np.ndarray, tiles: np.ndarray, touched: np.ndarray, pixels: np.ndarray) -> None:
    """Clear rows of (y, x) in the surface and the counts. `remember` mends the other levels."""
    for i in range(len(pixels)):
        y, x = pixels[i, 0], pixels[i, 1]
        simd.store(planes, (y * planes.shape[1] + x) * PLANES, simd.zeros(PLANES))
        for polarity in range(2):
            tiles[y // TILE, x // TILE, polarity, y % TILE, x % TILE] = 0
        touched[y // TILE, x // TILE] = True


@kernel
def picture(fading: FadingSurface, width: int, height: int) -> np.ndarray:
    """It applies no decay, as the rounding would make results depend on who is watching."""
    planes, pending = fading.levels[0], fading.pending[0]
    out, half_way = np.empty((height, width), np.uint8), np.float32(1.5)
    kept, line = np.empty((planes.shape[1], PLANES), np.float32), np.empty(width, np.float32)
    for y in range(height):
        for column in range(0 if y % TILE else pending.shape[2]):
            fade = _fade(pending[EVENTS, y // TILE, column], pending[SECONDS, y // TILE, column])
            simd.store(kept, column * _TILE_ROW, simd.zeros(_TILE_ROW) + _kept(fade))
        row, factors = planes[y].reshape(-1), kept.reshape(-1)
        for x in range(len(line)):
            # The recent plane is crisp, and the slow one keeps a still face in view.
            recent, slow = x * PLANES + RECENT_SIGNED, x * PLANES + SIGNED
            line[x] = row[recent] * factors[recent] + np.float32(0.3) * row[slow] * factors[slow]
        for x in range(len(line)):
            out[y, x] = np.int32(
                np.float32(128) + np.float32(127) * line[x] / (abs(line[x]) + half_way)
            )
    return out
