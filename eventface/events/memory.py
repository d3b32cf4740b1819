"""The surface: sums of count matrices that fade with local activity as well as with time.

A still head makes almost no events. Fading by activity keeps its last picture, while a moving one
does not smear. The idea is that of LADS (Kielty et al.).
"""

import numpy as np

from eventface import simd
from eventface.events.counts import TILE
from eventface.jit import inlined, kernel

# The last axis of a surface. One pixel is one short SIMD vector.
PLANES = 4
SIGNED, UNSIGNED, RECENT_SIGNED, RECENT_UNSIGNED = range(PLANES)
# Each plane is multiplied by exp(-(per_event * events per pixel nearby + per_second * seconds)).
FADE_PER_EVENT = np.array([0.4, 0.8, 1.6, 3.2], np.float32)
FADE_PER_SECOND = np.array([0.3, 0.5, 1.5, 5.0], np.float32)
# Keeps one harsh edge or lamp from drowning the face beside it.
CLIP = 8.0
# A silent tile is left alone until its fastest plane owes this much fading.
SMALLEST_FADE = 0.25
# Values this small become zero, before they turn denormal and slow the CPU down.
_ROUNDING = 2.0**-6

_WITH_SIGN = np.array([1, 0, 1, 0], np.float32)
_WITHOUT_SIGN = 1 - _WITH_SIGN


@kernel
def remember(
    surface: np.ndarray,
    owed_fade: np.ndarray,
    matrices: np.ndarray,
    tile_net: np.ndarray,
    touched: np.ndarray,
    seconds: float,
    noise_per_pixel: float,
) -> None:
    """Fade `surface` [y, x, plane], add one window's counts to it, and clear those counts."""
    rows, columns = tile_net.shape
    kept, gain = np.empty(16, np.float32), np.empty(PLANES, np.float32)
    column_sums, activity = np.zeros(columns + 2, np.int32), np.empty(columns)
    for row in range(rows):
        above, below = max(row - 1, 0), min(row + 2, rows)
        column_sums[:] = 0
        for y in range(above, below):
            for x in range(columns):
                column_sums[x + 1] += tile_net[y, x]
        for x in range(columns):
            pixels = (below - above) * (min(x + 2, columns) - max(x - 1, 0)) * TILE * TILE
            total = column_sums[x] + column_sums[x + 1] + column_sums[x + 2]
            activity[x] = max(total / pixels - noise_per_pixel, 0.0)
        for column in range(columns):
            for plane in range(PLANES):
                fade = FADE_PER_EVENT[plane] * activity[column] + FADE_PER_SECOND[plane] * seconds
                owed_fade[row, column, plane] += fade
                gain[plane] = fade
            if not touched[row, column] and owed_fade[row, column, PLANES - 1] < SMALLEST_FADE:
                continue
            for plane in range(PLANES):
                factor = np.exp(-owed_fade[row, column, plane])
                kept[plane] = kept[plane + 4] = kept[plane + 8] = kept[plane + 12] = factor
                owed_fade[row, column, plane] = 0
            factors, rounding = simd.load16(kept, 0), simd.repeat16(_ROUNDING)
            for y in range(row * TILE, (row + 1) * TILE):
                start = (y * surface.shape[1] + column * TILE) * PLANES
                for at in range(start, start + TILE * PLANES, 16):
                    value = simd.multiply_add(simd.load16(surface, at), factors, rounding)
                    simd.store(surface, at, simd.multiply_add(rounding, simd.repeat16(-1.0), value))
            if touched[row, column]:
                for plane in range(PLANES):
                    # Events arrive throughout the window, so the early ones have faded too.
                    gain[plane] = 1 / (1 + gain[plane] / 2)
                _add_tile(surface, matrices, row * TILE, column * TILE, gain)
    tile_net[:] = 0
    touched[:] = False


@inlined
def _add_tile(
    surface: np.ndarray, matrices: np.ndarray, top: int, left: int, gain: np.ndarray
) -> None:
    zero = simd.repeat4(0.0)
    signed_gain = simd.multiply_add(simd.load4(gain, 0), simd.load4(_WITH_SIGN, 0), zero)
    unsigned_gain = simd.multiply_add(simd.load4(gain, 0), simd.load4(_WITHOUT_SIGN, 0), zero)
    for y in range(top, top + TILE):
        row = np.uint64(y)
        for x in range(left, left + TILE):
            column, pixel = np.uint64(x), y * surface.shape[1] + x
            net = np.float32(matrices[row, column, 1]) - np.float32(matrices[row, column, 0])
            matrices[row, column, 0] = matrices[row, column, 1] = 0
            value = simd.load4(surface, pixel * PLANES)
            value = simd.multiply_add(simd.repeat4(net), signed_gain, value)
            value = simd.multiply_add(simd.repeat4(abs(net)), unsigned_gain, value)
            value = simd.maximum(simd.minimum(value, simd.repeat4(CLIP)), simd.repeat4(-CLIP))
            simd.store(surface, pixel * PLANES, value)


@kernel
def picture(surface: np.ndarray, width: int, height: int) -> np.ndarray:
    out, half_way = np.empty((height, width), np.uint8), np.float32(1.5)
    for y in range(height):
        row = surface[y].reshape(-1)
        for x in range(width):
            # The recent plane is crisp, and the slow one keeps a still face in view.
            value = row[x * PLANES + RECENT_SIGNED] + np.float32(0.3) * row[x * PLANES + SIGNED]
            out[y, x] = np.int32(
                np.float32(128) + np.float32(127) * value / (abs(value) + half_way)
            )
    return out
