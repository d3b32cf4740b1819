"""Each vector operation against numpy. They emit LLVM IR through numba's internals."""

import math
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from eventface.compute import simd
from eventface.compute.simd import LANES

REVERSED = simd.picker(range(LANES - 1, -1, -2))


@pytest.fixture
def values(rng):
    return rng.standard_normal(3 * LANES, np.float32)


def test_arithmetic_rounds_as_numpy_does_and_touches_only_its_lanes(values):
    @numba.njit
    def run(values, out):
        a, b = simd.load(values, 1, LANES), simd.load(values, LANES + 3, LANES)
        mixed = np.maximum(np.minimum(a, b), -0.5)
        results = (a + b, a - b, a * b, a / b, 2.0 - a * 3.0, math.sqrt(abs(a)), mixed)
        for row, result in enumerate(results):
            simd.store(out, row * (LANES + 2) + 1, result)

    out = np.full((7, LANES + 2), 9, np.float32)
    run(values, out)
    a, b = values[1:][:LANES], values[LANES + 3 :][:LANES]
    mixed = np.maximum(np.minimum(a, b), -0.5)
    expected = [a + b, a - b, a * b, a / b, 2 - a * 3, np.sqrt(abs(a)), mixed]
    np.testing.assert_array_equal(out, np.pad(expected, ((0, 0), (1, 1)), constant_values=9))


def test_short_vectors_repeat_and_lanes_are_picked_and_reduced(values):
    @numba.njit
    def run(values, out):
        long = simd.load(values, 0, LANES)
        simd.prefetch(values, 10**6)
        simd.store(out, 0, simd.zeros(LANES) + long * simd.load(values, LANES, 4))
        simd.store(out, LANES, REVERSED(long))
        return simd.total(long), simd.highest(long)

    out, long = np.empty(LANES + LANES // 2, np.float32), values[:LANES]
    assert run(values, out) == (pytest.approx(long.sum(), abs=1e-5), long.max())
    np.testing.assert_array_equal(out[:LANES], long * np.tile(values[LANES:][:4], LANES // 4))
    np.testing.assert_array_equal(out[LANES:], long[::-2])


def test_pairs_of_int16_multiply_as_dot_products(rng, values):
    @numba.njit
    def run(number, weights, values, sums, out):
        total = simd.multiply_add(number, simd.load(weights, 0, LANES), simd.integer_zeros(LANES))
        simd.store(sums, 0, simd.multiply_add(number, simd.load(weights, 0, LANES), total))
        simd.store(out, 0, simd.floats(total))
        a, b = simd.load(values, 0, LANES), simd.load(values, LANES, LANES)
        simd.store(out, LANES, simd.multiply_add(values[0], a, b))

    number, weights = np.array([4096, -3000], "i2"), rng.integers(-32768, 32768, (LANES, 2), "i2")
    sums, out = np.empty(LANES, np.int32), np.empty((2, LANES), np.float32)
    run(number.view("i4")[0], weights.view("i4"), values, sums, out)
    expected = weights.astype(int) @ number
    np.testing.assert_array_equal(sums, 2 * expected)
    np.testing.assert_array_equal(out[0], expected.astype("f4"))
    fused = values[0] * values[:LANES] + values[LANES : 2 * LANES]
    np.testing.assert_allclose(out[1], fused, atol=1e-6)


def test_uint16_loads_as_floats_and_packs_into_pairs(rng):
    @numba.njit
    def run(counts, out):
        low, high = simd.load(counts, 0, LANES), simd.load(counts, LANES, LANES)
        simd.store(out, 0, simd.pairs(low * 0.5, high * 0.5))

    counts, out = rng.integers(65536, size=(2, LANES), dtype="u2"), np.empty((LANES, 1), "i4")
    counts[:, 0] = 65535
    run(counts, out)
    np.testing.assert_array_equal(out.view("i2"), counts.T // 2)


def test_a_square_is_transposed_between_pitches(rng):
    source, out = rng.random((LANES, LANES + 5), np.float32), np.zeros((LANES, LANES + 3), "f4")
    numba.njit(lambda a, b: simd.transpose(a, 2, LANES + 5, b, 1, LANES + 3))(source, out)
    np.testing.assert_array_equal(out, np.pad(source[:, 2 : 2 + LANES].T, ((0, 0), (1, 2))))


@pytest.mark.parametrize(
    ("time", "holds"), [(65529, False), (65530, True), (0, True), (4, True), (5, False)]
)
def test_the_ring_is_the_eight_neighbours_and_its_range_wraps(time, holds):
    for row, column in np.ndindex(5, 6):
        times = np.full((5, 6), 1000, np.uint16)
        times[row, column] = time
        assert ring_holds(times) == (holds and max(abs(row - 2), abs(column - 2)) == 1)


@numba.njit
def ring_holds(times):
    return simd.ring_holds(times, 2 * 6 + 2, 6, np.uint16(65530), np.uint16(10))


@pytest.mark.parametrize("array", [np.zeros(LANES), np.zeros(2 * LANES, "f4")[::2]])
def test_an_array_of_another_type_or_layout_does_not_compile(array):
    with pytest.raises(numba.TypingError):
        numba.njit(lambda a: simd.total(simd.load(a, 0, LANES)))(array)


def test_buffers_begin_on_a_cache_line(values):
    assert {simd.empty(count).ctypes.data % 64 for count in range(1, 40)} == {0}
    copy = simd.aligned(values[1:])
    assert copy.ctypes.data % 64 == 0
    np.testing.assert_array_equal(copy, values[1:])


def test_a_cached_kernel_is_compiled_again_when_what_it_imports_changes(tmp_path):
    """A package of three files: a constant, a file that passes it on, and a kernel."""
    package = tmp_path / "eventface"
    (package / "compute").mkdir(parents=True)
    for name in ("jit.py", "source_stamp.py"):
        shutil.copy(Path(simd.__file__).parents[1] / name, package / "compute")
    (package / "__init__.py").touch()
    (package / "middle.py").write_text("from eventface.constant import VALUE\n")
    (package / "user.py").write_text(
        "from eventface import middle\nfrom eventface.compute.jit import kernel\n"
        "@kernel\ndef value():\n    return middle.VALUE\n"
    )

    def value_and_cache_hits(constant):
        (package / "constant.py").write_text(f"VALUE = {constant}\n")
        script = "from eventface.user import value; print(value(), len(value.stats.cache_hits))"
        command = [sys.executable, "-B", "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [value_and_cache_hits(n) for n in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
