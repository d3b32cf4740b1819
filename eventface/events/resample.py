"""Cutting a scaled rectangle out of a surface, in strips of LANES rows.

A strip is [x, plane, row]. With the rows side by side in a vector, whatever follows along x needs
no shuffling.
"""

import math

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import subkernel
from eventface.compute.simd import LANES
from eventface.events.counts import TILE
from eventface.events.decay import PLANES, FadingSurface, apply_decay
from eventface.events.regions import tile_span

COLUMN = PLANES * LANES
"""Floats in one column of a strip."""
# A level is read only under a triangle whose radius is at least this many of its pixels.
NARROWEST_RADIUS = 1.36
_CHUNK = TILE * PLANES

Taps = tuple[np.ndarray, np.ndarray]
"""For each sample: its first pixel, and the weights from there on."""


@subkernel
def open_level(
    fading: FadingSurface, left: float, top: float, width: float, height: float, radius: float
) -> tuple[np.ndarray, float, float]:
    """The coarsest level that will do, decayed in this rectangle; its scale; the radius in it."""
    level = 0
    while level + 1 < len(fading.levels) and radius >= NARROWEST_RADIUS * (2 << level):
        level += 1
    rows = tile_span(top - radius, top + height + radius, fading.pending.shape[2])
    columns = tile_span(left - radius, left + width + radius, fading.pending.shape[3])
    apply_decay(fading.levels[level], fading.pending[level], rows, columns)
    scale = 1 / (1 << level)
    # The level's own averaging gives part of the blur: a triangle's variance is radius² / 6.
    rest = math.sqrt((radius * scale) ** 2 - (1 - scale**2) / 2)
    return fading.levels[level], scale, max(rest, 1.0)


@subkernel
def triangle_taps(centre: float, spacing: float, radius: float, count: int, limit: int) -> Taps:
    """For means under triangles, the first at `centre`. What lies outside counts as zero."""
    taps, reach = min(math.ceil(2 * radius), limit), np.float32(radius)
    first, weights = np.empty(count, np.int64), np.empty((count, taps), np.float32)
    for i in range(count):
        middle = centre + i * spacing - 0.5
        low = math.floor(middle - radius) + 1
        first[i] = min(max(low, 0), limit - taps)
        # The weights on either side of the middle are arithmetic series.
        before, gap = math.floor(middle) - low + 1, middle - math.floor(middle)
        after = math.ceil(middle + radius) - math.floor(middle) - 1
        total = before * (radius - gap - (before - 1) / 2)
        total += after * (radius + gap - (after + 1) / 2)
        start, gain = np.float32(first[i] - middle), np.float32(1 / total)
        for tap in range(taps):
            weights[i, tap] = max(reach - abs(start + np.float32(tap)), np.float32(0)) * gain
    return first, weights


@subkernel
def cut_strip(planes: np.ndarray, down: Taps, across: Taps, strip: np.ndarray) -> None:
    """Fill `strip` from LANES rows of taps `down`, and all the columns of taps `across`."""
    (first_y, weights_y), (first_x, weights_x) = down, across
    pitch, start = planes.shape[1] * PLANES, first_x[0] // TILE * _CHUNK
    stop = (first_x[-1] + weights_x.shape[1]) * PLANES
    rows, turned = simd.empty(LANES * _CHUNK), simd.empty((stop - start + _CHUNK) * LANES)
    for at in range(start, stop, _CHUNK):
        for y in range(LANES):
            row, corner = simd.zeros(_CHUNK), first_y[y] * pitch + at
            for tap in range(weights_y.shape[1]):
                pixels = simd.load(planes, corner + tap * pitch, _CHUNK)
                row = simd.multiply_add(weights_y[y, tap], pixels, row)
            # The CPU does not foresee so many rows at once.
            for tap in range(weights_y.shape[1]):
                simd.prefetch(planes, corner + tap * pitch + 2 * _CHUNK)
                simd.prefetch(planes, corner + tap * pitch + 2 * _CHUNK + LANES)
            simd.store(rows, y * _CHUNK, row)
        for part in range(0, _CHUNK, LANES):
            simd.transpose(rows, part, _CHUNK, turned, (at - start + part) * LANES, LANES)
    for x in range(len(first_x)):
        column, corner = simd.zeros(COLUMN), (first_x[x] * PLANES - start) * LANES
        for tap in range(weights_x.shape[1]):
            samples = simd.load(turned, corner + tap * COLUMN, COLUMN)
            column = simd.multiply_add(weights_x[x, tap], samples, column)
        simd.store(strip, x * COLUMN, column)
