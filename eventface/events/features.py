"""What the filters read: cell features for the scan, and finer patches for the layers.

A *place* is (centre x, centre y, size), where size is the height of an upright face there.
"""

import math
from typing import Any

import numpy as np

from eventface import simd
from eventface.events.memory import PLANES, RECENT_SIGNED, SIGNED, UNSIGNED, Pyramid
from eventface.events.resample import COLUMN, cut_strip, open_level, triangle_taps
from eventface.jit import inlined, kernel, subkernel
from eventface.simd import LANES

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

PATCH, SCREEN_PATCH = 48, 32
"""Samples along the side of a patch, for the last stage and for the screen."""
FACE_SHARE = 7 / 12
"""The face's height in a patch. The rest shows hair and shoulders, all there is of a slow head."""


@kernel
def cell_features(
    pyramid: Pyramid, left: float, top: float, cell_px: float, rows: int, columns: int
) -> np.ndarray:
    """[column, pair of channels, row] features, as int16 in int32, from the corner (left, top).

    The channels are the brightening, darkening, activity and recent change, then the gradient's
    size in four directions, then bright and dark ridges in two. Rows are rounded up to whole
    strips, and then padded with zeros to two or more whole vectors.
    """
    step, strips, samples = cell_px / CELL, -(-rows // STRIP_CELLS), columns * CELL + 2
    height = (strips * STRIP_CELLS + 1) * cell_px
    planes, scale, radius = open_level(
        pyramid, left - step, top - step, samples * step, height, step * CELL_BLUR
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
def _pool(phases: np.ndarray, features: np.ndarray, first_row: int) -> None:
    """Sum each cell's samples. Row n of the samples is lane n // CELL of phase n % CELL."""
    length, pitch = phases.shape[1], features.shape[2]
    for column in range(len(features)):
        net = size = activity = recent = simd.zeros(LANES)
        sideways = upright = falling = rising = bright_x = dark_x = bright_y = dark_y = net
        for y in range(1, CELL + 1):
            for x in range(1, CELL + 1):
                at = (column * CELL + x) * COLUMN + SIGNED * LANES
                above = at + (y - 1) % CELL * length + (y - 1) // CELL
                below = at + (y + 1) % CELL * length + (y + 1) // CELL
                at += y % CELL * length + y // CELL
                here = simd.load(phases, at, LANES)
                net += np.maximum(here, 0.0)
                size += abs(here)
                activity += simd.load(phases, at + (UNSIGNED - SIGNED) * LANES, LANES)
                recent += abs(simd.load(phases, at + (RECENT_SIGNED - SIGNED) * LANES, LANES))
                west, east = (
                    simd.load(phases, at - COLUMN, LANES),
                    simd.load(phases, at + COLUMN, LANES),
                )
                north, south = simd.load(phases, above, LANES), simd.load(phases, below, LANES)
                sideways += abs(east - west)
                upright += abs(south - north)
                falling += abs(
                    simd.load(phases, below + COLUMN, LANES)
                    - simd.load(phases, above - COLUMN, LANES)
                )
                rising += abs(
                    simd.load(phases, below - COLUMN, LANES)
                    - simd.load(phases, above + COLUMN, LANES)
                )
                ridge_x, ridge_y = here * 2.0 - west - east, here * 2.0 - north - south
                bright_x += np.maximum(ridge_x, 0.0)
                dark_x -= np.minimum(ridge_x, 0.0)
                bright_y += np.maximum(ridge_y, 0.0)
                dark_y -= np.minimum(ridge_y, 0.0)
        sums = (
            net,
            size - net,
            activity,
            recent,
            sideways,
            upright,
            falling,
            rising,
            bright_x,
            dark_x,
            bright_y,
            dark_y,
        )
        for channel in range(CHANNELS):
            simd.store(features, (column * CHANNELS + channel) * pitch + first_row, sums[channel])


@subkernel
def _normalised(sums: np.ndarray, rows: int) -> np.ndarray:
    columns, _, pitch = sums.shape
    features = simd.empty(sums.size // 2).view(np.int32).reshape(columns, CHANNEL_PAIRS, pitch)
    reach, side, flat = NORMALISING_REACH, 2 * NORMALISING_REACH + 1, sums.reshape(-1)
    for line in range(columns * CHANNELS):
        for row in range(rows, pitch):
            flat[np.uint64(line * pitch + row)] = 0
    # Rows end in zeros, so the levels need a border only before the first and after the last.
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
                simd.store(
                    features,
                    (column * CHANNEL_PAIRS + pair) * pitch + row,
                    simd.pairs(first, second),
                )
    return features


@inlined
def _in_units(squares: Any) -> Any:
    return np.minimum(math.sqrt(np.maximum(squares, 0.0)) + 0.5, LARGEST_FEATURE / FEATURE_UNIT)


def as_floats(features: np.ndarray) -> np.ndarray:
    """[channel, row, column], from what `cell_features` gives."""
    values = features.view(np.int16).reshape(*features.shape, 2).transpose(1, 3, 2, 0)
    return values.reshape(CHANNELS, -1, len(features)) * np.float32(FEATURE_UNIT)


@subkernel
def patches(pyramid: Pyramid, places: np.ndarray, side: int, face_share: float) -> np.ndarray:
    """[place, y, x, plane] squares of `side` samples, this share of which is the face's height.

    `side` is a multiple of LANES. Values are compressed by a signed square root, then scaled to
    about unit size.
    """
    size, pitch = side * side * PLANES, side * PLANES
    out, strip = simd.empty(len(places) * size), simd.empty(side * COLUMN)
    for i in range(len(places)):
        step = places[i, 2] / (side * face_share)
        left, top = places[i, 0] - step * side / 2, places[i, 1] - step * side / 2
        planes, scale, radius = open_level(pyramid, left, top, step * side, step * side, step)
        across = triangle_taps(
            (left + step / 2) * scale, step * scale, radius, side, planes.shape[1]
        )
        energy = simd.zeros(LANES)
        for y in range(0, side, LANES):
            centre = top + (y + 0.5) * step
            down = triangle_taps(centre * scale, step * scale, radius, int(LANES), len(planes))
            cut_strip(planes, down, across, strip)
            for at in range(0, strip.size, LANES):
                values = simd.load(strip, at, LANES)
                values = values / math.sqrt(abs(values) + 0.05)
                energy += values * values
                simd.store(strip, at, values)
            for x in range(0, pitch, LANES):
                simd.transpose(strip, x * LANES, LANES, out, i * size + y * pitch + x, pitch)
        gain = 1 / (math.sqrt(simd.total(energy) / size) + 0.1)
        for at in range(i * size, (i + 1) * size, LANES):
            simd.store(out, at, simd.load(out, at, LANES) * gain)
    return out.reshape(len(places), side, side, PLANES)


@subkernel
def mirror(images: np.ndarray) -> None:
    """Swap left and right in what `patches` gave, in place."""
    side = images.shape[2]
    for line in range(0, images.size, side * PLANES):
        for column in range(side // 2):
            one, other = line + column * PLANES, line + (side - 1 - column) * PLANES
            pixel = simd.load(images, one, PLANES)
            simd.store(images, one, simd.load(images, other, PLANES))
            simd.store(images, other, pixel)
