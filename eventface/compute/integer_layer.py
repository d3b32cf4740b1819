"""Running a trained layer in 16-bit integers: nearly twice as fast as in floats, to about 0.1%."""

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import kernel, subkernel
from eventface.compute.layers import Layer, window_offsets
from eventface.compute.product import LARGEST_INPUT, add_product, in_pairs
from eventface.compute.simd import LANES


class IntegerLayer:
    """Its input must have an even number of channels, and a multiple of LANES values a sample."""

    def __init__(self, layer: Layer) -> None:
        weights, bias, stride, *_ = layer
        self._parts = (*in_pairs(weights.reshape(-1, bias.size)), bias, len(weights), stride)

    def __call__(self, maps: np.ndarray, relu: bool) -> np.ndarray:
        return _correlate(maps, *self._parts, relu)


@kernel
def _correlate(
    maps: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray,
    bias: np.ndarray,
    side: int,
    stride: int,
    relu: bool,
) -> np.ndarray:
    """`correlate_layer`, with each sample rounded to whole units of its own."""
    count, height, width, channels = maps.shape
    paired, sample_units = _rounded(maps.reshape(count, height * width * channels))
    corners, taps = window_offsets((count, height, width, channels // 2), side, stride)
    out = simd.empty(corners.size * bias.size)
    sums, positions = out.view(np.int32), corners.shape[1] * corners.shape[2]
    for at in range(0, out.size, LANES):
        simd.store(sums, at, simd.integer_zeros(LANES))
    add_product(paired, corners.reshape(-1), taps, weights.reshape(-1), sums)
    lowest = 0.0 if relu else -1e30
    for sample in range(count):
        for lane in range(0, bias.size, LANES):
            worth = simd.load(units, lane, LANES) * sample_units[sample]
            offset = simd.load(bias, lane, LANES)
            for position in range(sample * positions, (sample + 1) * positions):
                at = position * bias.size + lane
                values = simd.floats(simd.load(sums, at, LANES)) * worth + offset
                simd.store(out, at, np.maximum(values, lowest))
    return out.reshape(*corners.shape, bias.size)


@subkernel
def _rounded(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row in pairs of int16, all flat; and what a unit is worth in each row."""
    rounded, units = np.empty(samples.shape, np.int16), np.empty(len(samples), np.float32)
    for index in range(len(samples)):
        values, out, peaks = samples[index], rounded[index], simd.zeros(LANES)
        for at in range(0, values.size, LANES):
            peaks = np.maximum(peaks, abs(simd.load(values, at, LANES)))
        units[index] = max(simd.highest(peaks), 1e-6) / LARGEST_INPUT
        gain = np.float32(1) / units[index]
        for i in range(values.size):  # Shifted, so that cutting off rounds negatives too.
            out[i] = np.int32(values[i] * gain + np.float32(LARGEST_INPUT + 0.5)) - LARGEST_INPUT
    return rounded.reshape(-1).view(np.int32), units
