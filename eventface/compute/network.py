"""A plain conv/ReLU/max-pool network, forwards and as a deconvnet (Zeiler and Fergus)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eventface.compute import simd
from eventface.compute.integer_layer import IntegerLayer
from eventface.compute.jit import kernel
from eventface.compute.layers import Layer, correlate_layer, transposed_convolution, window_offsets
from eventface.compute.simd import LANES


class Stage(NamedTuple):
    layer: Layer
    padding: int = 0
    pool: int = 1
    """The side of the max-pooling window after the rectifier; 1 for none."""
    pool_stride: int = 1
    in_integers: IntegerLayer | None = None
    """The same layer, faster, once it no longer learns."""


class Trace(NamedTuple):
    """What one stage saw and did, as [sample, y, x, channel]."""

    padded_input: np.ndarray
    activations: np.ndarray
    pooled: bool


def forward(stages: Sequence[Stage], batch: np.ndarray, *, linear_end: bool = False) -> list[Trace]:
    """The last stage is not pooled, and with `linear_end` not rectified."""
    traces = []
    for stage in stages:
        if margin := stage.padding:
            batch = np.pad(batch, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        is_last = stage is stages[-1]
        padded, relu = batch, not (is_last and linear_end)
        if stage.in_integers:
            batch = activations = stage.in_integers(padded, relu)
        else:
            batch = activations = correlate_layer(padded, *stage.layer, relu)
        if pooled := stage.pool > 1 and not is_last:
            batch = max_pool(activations, stage.pool, stage.pool_stride)
        traces.append(Trace(padded, activations, pooled))
    return traces


def deconvolve(
    stages: Sequence[Stage], transposed: Sequence[np.ndarray], traces: Sequence[Trace], neuron: int
) -> np.ndarray:
    """One neuron of the last traced stage, carried back to the image: unpool, rectify, filter."""
    signal = np.zeros_like(traces[-1].activations)
    signal[..., neuron] = traces[-1].activations[..., neuron]
    for index in reversed(range(len(traces))):
        stage, trace = stages[index], traces[index]
        if index < len(traces) - 1 and trace.pooled:
            signal = unpool(signal, trace.activations, stage.pool, stage.pool_stride)
        np.maximum(signal, 0, out=signal)
        side = len(stage.layer.weights)
        signal = transposed_convolution(
            signal, transposed[index], trace.padded_input, side, stage.layer.stride
        )
        if margin := stage.padding:
            signal = signal[:, margin:-margin, margin:-margin].copy()
    return signal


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
