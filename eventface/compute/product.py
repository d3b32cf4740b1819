"""The matrix product that all banks of filters run on."""

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import inlined, subkernel
from eventface.compute.simd import LANES

LARGEST_INPUT = 4096
"""Of the int16 that filters are run on."""
# Six rows of two vectors fill the registers, and hide the latency of a multiply-add.
_ROWS, _WIDE = 6, 2 * simd.NATIVE


def in_pairs(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[tap, filter] as [pair of taps, filter] of int32, and what a unit is worth in each filter.

    The units are the finest with which no sum over inputs up to LARGEST_INPUT can overflow.
    """
    sizes = np.abs(weights)
    units = np.maximum(sizes.max(0) / 32_000, sizes.sum(0) * LARGEST_INPUT / 2**30).clip(1e-12)
    rounded = np.rint(weights / units).astype(np.int16).reshape(-1, 2, weights.shape[1])
    paired = np.ascontiguousarray(rounded.transpose(0, 2, 1)).view(np.int32)[..., 0]
    return simd.aligned(paired, np.int32), units.astype(np.float32)


@subkernel
def add_product(
    source: np.ndarray, rows: np.ndarray, taps: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out[m, n] += sum over k of source[rows[m] + taps[k]] * right[k, n], on flat arrays.

    Reading the left matrix through offsets saves copying each window out. The width of `right` is
    a multiple of LANES. Training gives it floats, and detection pairs of int16.
    """
    width = right.size // taps.size
    in_blocks = rows.size - (rows.size % _ROWS == 1)
    for n in range(0, width - _WIDE + 1, _WIDE):
        for m in range(0, in_blocks, _ROWS):
            _add_block(source, rows, taps, right, out, m, n, width, _WIDE)
    for m in range(0, in_blocks if width % _WIDE else 0, _ROWS):
        _add_block(source, rows, taps, right, out, m, width - LANES, width, LANES)
    for m in range(in_blocks, rows.size):
        # For a lone row the cost is in fetching `right`, and rectified inputs are mostly zero.
        used, count = np.empty(taps.size, np.int64), 0
        for k in range(taps.size):
            used[np.uint64(count)] = k
            count += source[rows[m] + taps[k]] != 0
        for k in used[:count]:
            value = source[rows[m] + taps[k]]
            for n in range(0, width, LANES):
                sums, column = (
                    simd.load(out, m * width + n, LANES),
                    simd.load(right, k * width + n, LANES),
                )
                simd.store(out, m * width + n, simd.multiply_add(value, column, sums))


@inlined
def _add_block(
    source: np.ndarray,
    rows: np.ndarray,
    taps: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    m: int,
    n: int,
    width: int,
    lanes: int,
) -> None:
    # Past the end, the last row is repeated, and stored again with the same value.
    last = rows.size - 1
    m1, m2, m3 = min(m + 1, last), min(m + 2, last), min(m + 3, last)
    m4, m5 = min(m + 4, last), min(m + 5, last)
    r0, r1, r2, r3, r4, r5 = rows[m], rows[m1], rows[m2], rows[m3], rows[m4], rows[m5]
    s0, s1 = simd.load(out, m * width + n, lanes), simd.load(out, m1 * width + n, lanes)
    s2, s3 = simd.load(out, m2 * width + n, lanes), simd.load(out, m3 * width + n, lanes)
    s4, s5 = simd.load(out, m4 * width + n, lanes), simd.load(out, m5 * width + n, lanes)
    for k in range(taps.size):
        tap, column = taps[k], simd.load(right, k * width + n, lanes)
        s0 = simd.multiply_add(source[r0 + tap], column, s0)
        s1 = simd.multiply_add(source[r1 + tap], column, s1)
        s2 = simd.multiply_add(source[r2 + tap], column, s2)
        s3 = simd.multiply_add(source[r3 + tap], column, s3)
        s4 = simd.multiply_add(source[r4 + tap], column, s4)
        s5 = simd.multiply_add(source[r5 + tap], column, s5)
    simd.store(out, m * width + n, s0)
    simd.store(out, m1 * width + n, s1)
    simd.store(out, m2 * width + n, s2)
    simd.store(out, m3 * width + n, s3)
    simd.store(out, m4 * width + n, s4)
    simd.store(out, m5 * width + n, s5)
