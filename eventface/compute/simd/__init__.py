"""Vectors for kernels whose inner loops numba does not vectorise by itself.

Vectors of floats take + - * /, `abs`, `math.sqrt`, `np.minimum` and `np.maximum`. A number, or a
shorter vector, is repeated to fit the other side. Vectors of int32 are for `multiply_add`.

LLVM maps them onto whatever the CPU has (SSE, AVX, NEON). Indices count elements from the start of
a C-contiguous array of any shape, and are not checked.
"""

from eventface.compute.simd.access import aligned, empty, load, prefetch, store, transpose
from eventface.compute.simd.integers import floats, multiply_add, pairs, ring_holds
from eventface.compute.simd.vectors import (
    LANES,
    NATIVE,
    highest,
    integer_zeros,
    picker,
    total,
    zeros,
)

__all__ = [
    "LANES",
    "NATIVE",
    "aligned",
    "empty",
    "floats",
    "highest",
    "integer_zeros",
    "load",
    "multiply_add",
    "pairs",
    "picker",
    "prefetch",
    "ring_holds",
    "store",
    "total",
    "transpose",
    "zeros",
]
