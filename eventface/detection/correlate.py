"""Sliding the cascade's first filter over a feature map.

For a filter this small, direct sums in vectors are several times faster than FFTs.
"""

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import kernel
from eventface.compute.simd import NATIVE
from eventface.events.features import CHANNEL_PAIRS, WINDOW_CELLS

_NOTHING = -1e30
_TAPS = CHANNEL_PAIRS * WINDOW_CELLS
"""In one column of the filter."""


@kernel
def correlate(weights: np.ndarray, features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The response with the filter's corner at each [column, row] of `wanted`.

    `weights` are as `paired_filters`, and `features` as `cell_features` gives them. The result
    has a border far below any response, as have stretches in which nothing is wanted.
    """
    (columns, rows), pitch, flat = wanted.shape, features.shape[2], weights.reshape(-1)
    response = np.full((columns + 2, max(rows, NATIVE) + 2), _NOTHING, np.float32)
    for first_row in range(0, rows, NATIVE):
        top, begun, stop = max(min(first_row, rows - NATIVE), 0), 0, 0
        # Sum n gathers for the window that began n columns back, so each load serves ten.
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = s9 = simd.integer_zeros(NATIVE)
        for x in range(len(features)):
            for row in range(first_row, min(first_row + NATIVE, rows) if x < columns else 0):
                stop = x + WINDOW_CELLS if wanted[x, np.uint64(row)] else stop
            if x >= stop:
                begun = x + 1
                continue
            for pair in range(CHANNEL_PAIRS):
                for y in range(WINDOW_CELLS):
                    cells = simd.load(
                        features, (x * CHANNEL_PAIRS + pair) * pitch + top + y, NATIVE
                    )
                    at = pair * WINDOW_CELLS + y
                    s0 = simd.multiply_add(flat[at], cells, s0)
                    s1 = simd.multiply_add(flat[at + _TAPS], cells, s1)
                    s2 = simd.multiply_add(flat[at + 2 * _TAPS], cells, s2)
                    s3 = simd.multiply_add(flat[at + 3 * _TAPS], cells, s3)
                    s4 = simd.multiply_add(flat[at + 4 * _TAPS], cells, s4)
                    s5 = simd.multiply_add(flat[at + 5 * _TAPS], cells, s5)
                    s6 = simd.multiply_add(flat[at + 6 * _TAPS], cells, s6)
                    s7 = simd.multiply_add(flat[at + 7 * _TAPS], cells, s7)
                    s8 = simd.multiply_add(flat[at + 8 * _TAPS], cells, s8)
                    s9 = simd.multiply_add(flat[at + 9 * _TAPS], cells, s9)
            column = x - WINDOW_CELLS + 1
            if column >= begun:
                simd.store(response, (column + 1) * response.shape[1] + top + 1, simd.floats(s9))
            s9, s8, s7, s6, s5, s4, s3, s2, s1 = s8, s7, s6, s5, s4, s3, s2, s1, s0
            s0 = simd.integer_zeros(NATIVE)
    response[:, rows + 1] = _NOTHING
    return response


@kernel
def find_peaks(response: np.ndarray, wanted: np.ndarray, lowest: float, pitch: int) -> np.ndarray:
    """Where the response peaks, as column * `pitch` + row."""
    peaks, count = np.empty(wanted.size + 1, np.uint64), 0
    is_peak, floor = np.empty(wanted.shape[1], np.bool_), np.float32(lowest)
    for column in range(len(wanted)):
        before, here, after = response[column], response[column + 1], response[column + 2]
        asked = wanted[column]
        for row in range(len(asked)):
            rival = max(before[row + 1], after[row + 1], here[row], here[row + 2], floor)
            is_peak[row] = asked[row] & (here[row + 1] >= rival)
        for row in range(len(asked)):
            peaks[np.uint64(count)] = column * pitch + row
            count += is_peak[row]
    return peaks[:count]
