"""The one network runtime: conv/ReLU/max-pool, forwards and as a deconvnet (Zeiler and Fergus)."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eventface.compute import simd
from eventface.compute.integer_layer import IntegerLayer
from eventface.compute.jit import kernel
from eventface.compute.layers import (
    Layer,
    correlate_layer,
    transpose_filters,
    transposed_convolution,
    window_offsets,
)
from eventface.compute.simd import LANES


class Trace(NamedTuple):
    """What one layer saw and did, as [sample, y, x, channel]."""

    padded_input: np.ndarray
    activations: np.ndarray
    pooled: bool


class Network:
    """The last layer is not pooled. With `linear_end` it has no ReLU, and gives a logit and a box.

    A `quantised` network is faster, but does not follow later changes of its weights.
    """

    def __init__(
        self, layers: Sequence[Layer], *, linear_end: bool = True, quantised: bool = False
    ) -> None:
        self.layers, self._linear_end = tuple(layers), linear_end
        # Integers are multiplied in pairs of channels, which a grey picture does not have.
        self._in_integers = [
            IntegerLayer(layer) if quantised and layer.weights.shape[2] % 2 == 0 else None
            for layer in layers
        ]

    def __call__(self, batch: np.ndarray, traces: list[Trace] | None = None) -> np.ndarray:
        """The last layer's maps. Each layer's trace is added to `traces`, if that is given."""
        last = self.layers[-1]
        for layer, in_integers in zip(self.layers, self._in_integers, strict=True):
            if margin := layer.padding:
                batch = np.pad(batch, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
            relu = not (layer is last and self._linear_end)
            if in_integers:
                maps = in_integers(batch, relu)
            else:
                maps = correlate_layer(batch, layer.weights, layer.bias, layer.stride, relu)
            pooled = layer.pool > 1 and layer is not last
            if traces is not None:
                traces.append(Trace(batch, maps, pooled))
            batch = max_pool(maps, layer.pool, layer.pool_stride) if pooled else maps
        return batch

    def trace(self, batch: np.ndarray) -> list[Trace]:
        traces: list[Trace] = []
        self(batch, traces)
        return traces

    def deconvolve(self, traces: Sequence[Trace], neuron: int) -> np.ndarray:
        """One neuron of the last traced layer, carried back to the image: unpool, ReLU, filter."""
        signal = np.zeros_like(traces[-1].activations)
        signal[..., neuron] = traces[-1].activations[..., neuron]
        for index in reversed(range(len(traces))):
            layer, trace = self.layers[index], traces[index]
            if index < len(traces) - 1 and trace.pooled:
                signal = unpool(signal, trace.activations, layer.pool, layer.pool_stride)
            np.maximum(signal, 0, out=signal)
            signal = transposed_convolution(
                signal,
                self._transposed[index],
                trace.padded_input,
                len(layer.weights),
                layer.stride,
            )
            if margin := layer.padding:
                signal = signal[:, margin:-margin, margin:-margin].copy()
        return signal

    @cached_property
    def _transposed(self) -> list[np.ndarray]:
        return [transpose_filters(layer.weights) for layer in self.layers]


@kernel
def max_pool(maps: np.ndarray, side: int, stride: int) -> np.ndarray:
    corners, taps = window_offsets(maps.shape, side, stride)
    channels = maps.shape[3]
    pooled = simd.empty(corners.size * channels).reshape(*corners.shape, channels)
    for position, corner in enumerate(corners.reshape(-1)):
        for lane in range(0, channels, LANES):
            best = simd.zeros(LANES)  # The maps are rectified.
            for tap in range(lane, taps.size, channels):
                best = np.maximum(best, simd.load(maps, np.int64(corner + taps[tap]), LANES))
            simd.store(pooled, position * channels + lane, best)
    return pooled


@kernel
def unpool(signal: np.ndarray, activations: np.ndarray, side: int, stride: int) -> np.ndarray:
    """Put each value back at its switch: where the forward pass found the maximum."""
    corners, taps = window_offsets(activations.shape, side, stride)
    channels, out = activations.shape[3], np.zeros_like(activations)
    values, seen, flat = signal.reshape(-1), activations.reshape(-1), out.reshape(-1)
    best, switches = np.empty(channels, np.float32), np.empty(channels, np.uint32)
    for position, corner in enumerate(corners.reshape(-1)):
        best[:] = -1
        for tap in range(0, taps.size, channels):
            start = corner + taps[tap]
            for channel in range(channels):
                at = start + np.uint64(channel)
                switches[channel] = np.uint32(at) if seen[at] > best[channel] else switches[channel]
                best[channel] = max(best[channel], seen[at])
        for channel in range(channels):
            flat[switches[channel]] += values[position * channels + channel]
    return out
