"""What the boosted filters read: channels of features, pooled in cells."""

import math
from typing import Any

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import inlined, kernel, subkernel
from eventface.compute.simd import LANES
from eventface.events.decay import RECENT_SIGNED, SIGNED, UNSIGNED, FadingSurface
from eventface.events.resample import COLUMN, cut_strip, open_level, triangle_taps

CELL = 3
"""Samples along the side of a cell."""
FACE_CELLS = 8
WINDOW_CELLS = 10
CHANNELS = 12
CHANNEL_PAIRS = CHANNELS // 2
CELL_BLUR = 1.5
STRIP_CELLS = LANES - 1
"""Rows of cells in a strip. Its last lane only lends samples to the one before."""
# Channels are divided by the mean activity this many cells around, as thresholds and noise differ
# between sensors. The floor keeps a lone event from being blown up into a feature.
NORMALISING_REACH = 2
NORMALISING_FLOOR = 0.03
# Features are whole numbers of this unit, up to the largest.
FEATURE_UNIT, LARGEST_FEATURE = 2.0**-9, 8.0


@kernel
def cell_features(
    fading: FadingSurface, left: float, top: float, cell_px: float, rows: int, columns: int
) -> np.ndarray:
    """[column, pair of channels, row] features, as int16 in int32, from the corner (left, top).

    The channels are the brightening, darkening, activity and recent change, then the gradient's
    size in four directions, then bright and dark ridges in two. Rows are rounded up to whole
    strips, and then padded with zeros to two or more whole vectors.
    """
    step, strips, samples = cell_px / CELL, -(-rows // STRIP_CELLS), columns * CELL + 2
    height = (strips * STRIP_CELLS + 1) * cell_px
    planes, scale, radius = open_level(
        fading, left - step, top - step, samples * step, height, step * CELL_BLUR
    )
    across = triangle_taps(
        (left - step / 2) * scale, step * scale, radius, samples, planes.shape[1]
    )
    pitch = max(strips * STRIP_CELLS // LANES + 1, 2) * LANES
    sums = simd.empty(columns * CHANNELS * pitch).reshape(columns, CHANNELS, pitch)
    phases = simd.empty(CELL * samples * COLUMN).reshape(CELL, -1)
    for first_row in range(0, strips * STRIP_CELLS, STRIP_CELLS):
        for phase in range(CELL):
            centre = top + first_row * cell_px + (phase - 0.5) * step
            down = triangle_taps(centre * scale, cell_px * scale, radius, int(LANES), len(planes))
            cut_strip(planes, down, across, phases[phase])
        _pool(phases, sums, first_row)
    return _normalised(sums, strips * STRIP_CELLS)


@subkernel
def _pool(phases: np.ndarray, sums: np.ndarray, first_row: int) -> None:
    """Sum each channel over each cell of one strip."""
    length, pitch = phases.shape[1], sums.shape[2]
    for column in range(len(sums)):
        lighter = darker = activity = recent = simd.zeros(LANES)
        sideways = upright = falling = rising = light_x = dark_x = light_y = dark_y = lighter
        for y in range(1, CELL + 1):
            for x in range(1, CELL + 1):
                # Row n of the samples is lane n // CELL of phase n % CELL.
                at = (column * CELL + x) * COLUMN + SIGNED * LANES
                above = at + (y - 1) % CELL * length + (y - 1) // CELL
                below = at + (y + 1) % CELL * length + (y + 1) // CELL
                at += y % CELL * length + y // CELL
                here = simd.load(phases, at, LANES)
                lighter += np.maximum(here, 0.0)
                darker -= np.minimum(here, 0.0)
                activity += simd.load(phases, at + (UNSIGNED - SIGNED) * LANES, LANES)
                recent += abs(simd.load(phases, at + (RECENT_SIGNED - SIGNED) * LANES, LANES))
                west = simd.load(phases, at - COLUMN, LANES)
                east = simd.load(phases, at + COLUMN, LANES)
                north, south = simd.load(phases, above, LANES), simd.load(phases, below, LANES)
                sideways += abs(east - west)
                upright += abs(south - north)
                north_west = simd.load(phases, above - COLUMN, LANES)
                north_east = simd.load(phases, above + COLUMN, LANES)
                falling += abs(simd.load(phases, below + COLUMN, LANES) - north_west)
                rising += abs(simd.load(phases, below - COLUMN, LANES) - north_east)
                ridge_x, ridge_y = here * 2.0 - west - east, here * 2.0 - north - south
                light_x += np.maximum(ridge_x, 0.0)
                dark_x -= np.minimum(ridge_x, 0.0)
                light_y += np.maximum(ridge_y, 0.0)
                dark_y -= np.minimum(ridge_y, 0.0)
        levels, slopes = (lighter, darker, activity, recent), (sideways, upright, falling, rising)
        ridges = (light_x, dark_x, light_y, dark_y)
        for channel, total in enumerate(levels + slopes + ridges):
            simd.store(sums, (column * CHANNELS + channel) * pitch + first_row, total)


@subkernel
def _normalised(sums: np.ndarray, rows: int) -> np.ndarray:
    columns, _, pitch = sums.shape
    features = simd.empty(sums.size // 2).view(np.int32).reshape(columns, CHANNEL_PAIRS, pitch)
    reach, side, flat = NORMALISING_REACH, 2 * NORMALISING_REACH + 1, sums.reshape(-1)
    for line in range(columns * CHANNELS):
        for row in range(rows, pitch):
            flat[np.uint64(line * pitch + row)] = 0
    # Each column of levels ends in zeros, which also serve as the border of the next.
    border = reach * (pitch + LANES) + LANES
    levels = np.zeros(columns * (pitch + LANES) + 2 * border, np.float32)
    for column in range(columns):
        for row in range(0, rows, LANES):
            at, level = column * CHANNELS * pitch + row, simd.zeros(LANES)
            for channel in range(3):
                level += simd.load(flat, at + channel * pitch, LANES)
            simd.store(levels, border + column * (pitch + LANES) + row, level)
    for column in range(columns):
        for row in range(0, pitch, LANES):
            total = simd.zeros(LANES)
            for x in range(column - reach, column + reach + 1):
                part = simd.zeros(LANES)
                for y in range(row - reach, row + reach + 1):
                    part += simd.load(levels, border + x * (pitch + LANES) + y, LANES)
                total += part
            gain = FEATURE_UNIT**-2 / (total * (1 / side**2) + NORMALISING_FLOOR * CELL**2)
            for pair in range(CHANNEL_PAIRS):
                at = (column * CHANNELS + 2 * pair) * pitch + row
                first = _in_units(simd.load(flat, at, LANES) * gain)
                second = _in_units(simd.load(flat, at + pitch, LANES) * gain)
                at = (column * CHANNEL_PAIRS + pair) * pitch + row
                simd.store(features, at, simd.pairs(first, second))
    return features


@inlined
def _in_units(squares: Any) -> Any:
    return np.minimum(math.sqrt(np.maximum(squares, 0.0)) + 0.5, LARGEST_FEATURE / FEATURE_UNIT)


def as_floats(features: np.ndarray) -> np.ndarray:
    """[channel, row, column], from what `cell_features` gives."""
    values = features.view(np.int16).reshape(*features.shape, 2).transpose(1, 3, 2, 0)
    return values.reshape(CHANNELS, -1, len(features)) * np.float32(FEATURE_UNIT)
