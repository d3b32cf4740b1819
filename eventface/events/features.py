"""What the filters read: cell features for the scan, and finer patches for the last stage.

A *place* is (centre x, centre y, size), where size is the height of an upright face there.
"""

import numpy as np

from eventface.events.memory import PLANES, RECENT_SIGNED, SIGNED, UNSIGNED
from eventface.events.resample import resample
from eventface.jit import kernel

CELL = 3
"""Samples along the side of a cell."""
FACE_CELLS = 8
WINDOW_CELLS = 10
CHANNELS = 12
CELL_BLUR = 1.5
# Channels are divided by the mean activity this many cells around, as thresholds and noise differ
# between sensors. The floor keeps a lone event from being blown up into a feature.
NORMALISING_REACH = 2
NORMALISING_FLOOR = 0.03

PATCH = 48
PATCH_FACE = 28
"""The face's height in a patch. The rest shows hair and shoulders, all there is of a slow head."""


@kernel
def cell_features(
    planes: np.ndarray, left: float, top: float, cell_px: float, rows: int, columns: int
) -> np.ndarray:
    """[channel, row, column] features of the cells from the corner (left, top).

    The channels are the brightening, darkening, activity and recent change, then the gradient's
    size in four directions, then bright and dark ridges in two.
    """
    step = cell_px / CELL
    samples = np.empty((rows * CELL + 2, columns * CELL + 2, PLANES), np.float32)
    resample(planes, left - step, top - step, step, CELL_BLUR, samples)
    features = _pool(samples, rows, columns)
    _normalise(features)
    return features


@kernel
def _pool(samples: np.ndarray, rows: int, columns: int) -> np.ndarray:
    width, zero = columns * CELL, np.float32(0)
    signed = np.empty(samples.shape[:2], np.float32)
    flat, flat_signed = samples.reshape(-1), signed.reshape(-1)
    for i in range(flat_signed.size):
        flat_signed[i] = flat[i * PLANES + SIGNED]
    features = np.empty((CHANNELS, rows, columns), np.float32)
    sums = np.empty((CHANNELS, width), np.float32)
    for row in range(rows):
        sums[:] = 0
        for y in range(row * CELL + 1, row * CELL + 1 + CELL):
            above, here, below, pixels = signed[y - 1], signed[y], signed[y + 1], samples[y].ravel()
            # Several short loops, because LLVM gives up vectorising one with twelve outputs.
            for x in range(width):
                sums[0, x] += max(here[x + 1], zero)
                sums[1, x] += max(-here[x + 1], zero)
            for x in range(width):
                sums[2, x] += pixels[(x + 1) * PLANES + UNSIGNED]
                sums[3, x] += abs(pixels[(x + 1) * PLANES + RECENT_SIGNED])
            for x in range(width):
                sums[4, x] += abs(here[x + 2] - here[x])
                sums[5, x] += abs(below[x + 1] - above[x + 1])
            for x in range(width):
                sums[6, x] += abs(below[x + 2] - above[x])
                sums[7, x] += abs(below[x] - above[x + 2])
            for x in range(width):
                ridge = here[x + 1] + here[x + 1] - here[x] - here[x + 2]
                sums[8, x] += max(ridge, zero)
                sums[9, x] += max(-ridge, zero)
            for x in range(width):
                ridge = here[x + 1] + here[x + 1] - above[x + 1] - below[x + 1]
                sums[10, x] += max(ridge, zero)
                sums[11, x] += max(-ridge, zero)
        for channel in range(CHANNELS):
            line, cells = sums[channel], features[channel, row]
            for column in range(columns):
                total = zero
                for x in range(CELL):
                    total += line[column * CELL + x]
                cells[column] = total * np.float32(1 / CELL**2)
    return features


@kernel
def _normalise(features: np.ndarray) -> None:
    rows, columns = features.shape[1:]
    reach, side = NORMALISING_REACH, 2 * NORMALISING_REACH + 1
    column_sums, gain = np.empty(columns + 2 * reach, np.float32), np.empty(columns, np.float32)
    level = features[0] + features[1] + features[2]
    for row in range(rows):
        column_sums[:] = 0
        for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for x in range(columns):
                column_sums[x + reach] += level[y, x]
        for x in range(columns):
            total = np.float32(0)
            for offset in range(side):
                total += column_sums[x + offset]
            gain[x] = np.float32(1) / (total / np.float32(side**2) + np.float32(NORMALISING_FLOOR))
        for channel in range(CHANNELS):
            cells = features[channel, row]
            for x in range(columns):
                cells[x] = np.sqrt(cells[x] * gain[x])


@kernel
def patches(planes: np.ndarray, places: np.ndarray, side: int, face: float) -> np.ndarray:
    """[place, y, x, plane] squares of `side` samples in which the face is `face` samples high.

    Values are compressed by a signed square root, then scaled to about unit size.
    """
    out = np.empty((len(places), side, side, PLANES), np.float32)
    for i in range(len(places)):
        step = places[i, 2] / face
        left, top = places[i, 0] - step * side / 2, places[i, 1] - step * side / 2
        resample(planes, left, top, step, 1.0, out[i])
        values, energy = out[i].reshape(-1), np.float32(0)
        for j in range(values.size):
            values[j] /= np.sqrt(abs(values[j]) + np.float32(0.05))
            energy += values[j] * values[j]
        values *= np.float32(1 / (np.sqrt(energy / values.size) + 0.1))
    return out
