"""A plain conv/ReLU/max-pool network, forwards and as a deconvnet (Zeiler and Fergus)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eventface.detection.layers import Layer, correlate_layer, spread_back
from eventface.jit import kernel


class Stage(NamedTuple):
    layer: Layer
    padding: int = 0
    pool: int = 1
    """The side of the max-pooling window after the rectifier; 1 for none."""
    pool_stride: int = 1


class Trace(NamedTuple):
    """What one stage saw and did, as [sample, y, x, channel]."""

    padded_input: np.ndarray
    activations: np.ndarray
    switches: np.ndarray | None
    """For each pooled value, its flat index in `activations`."""


def forward(stages: Sequence[Stage], batch: np.ndarray, *, linear_end: bool = False) -> list[Trace]:
    """The last stage is not pooled, and with `linear_end` not rectified."""
    traces = []
    for stage in stages:
        if margin := stage.padding:
            batch = np.pad(batch, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
        is_last, switches = stage is stages[-1], None
        padded, batch = batch, correlate_layer(batch, *stage.layer, not (is_last and linear_end))
        activations = batch
        if stage.pool > 1 and not is_last:
            batch, switches = max_pool(activations, stage.pool, stage.pool_stride)
        traces.append(Trace(padded, activations, switches))
    return traces


def deconvolve(
    stages: Sequence[Stage], transposed: Sequence[np.ndarray], traces: Sequence[Trace], neuron: int
) -> np.ndarray:
    """One neuron of the last traced stage, carried back to the image: unpool, rectify, filter."""
    signal = np.zeros_like(traces[-1].activations)
    signal[..., neuron] = traces[-1].activations[..., neuron]
    for index in reversed(range(len(traces))):
        stage, trace = stages[index], traces[index]
        if index < len(traces) - 1 and trace.switches is not None:
            signal = unpool(signal, trace.switches, trace.activations)
        np.maximum(signal, 0, out=signal)
        side = len(stage.layer.weights)
        signal = spread_back(
            signal, transposed[index], trace.padded_input, side, stage.layer.stride
        )
        if margin := stage.padding:
            signal = signal[:, margin:-margin, margin:-margin].copy()
    return signal


@kernel
def max_pool(maps: np.ndarray, side: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    count, height, width, channels = maps.shape
    shape = (count, (height - side) // stride + 1, (width - side) // stride + 1, channels)
    pooled, switches = np.empty(shape, np.float32), np.empty(shape, np.int32)
    for i in range(count):
        for y in range(shape[1]):
            for x in range(shape[2]):
                best, where = pooled[i, y, x], switches[i, y, x]
                for tap in range(side * side):
                    row, column = y * stride + tap // side, x * stride + tap % side
                    values = maps[i, row, column]
                    start = ((i * height + row) * width + column) * channels
                    for channel in range(channels):
                        better = (tap == 0) | (values[channel] > best[channel])
                        where[channel] = start + channel if better else where[channel]
                        best[channel] = values[channel] if better else best[channel]
    return pooled, switches


@kernel
def unpool(pooled: np.ndarray, switches: np.ndarray, like: np.ndarray) -> np.ndarray:
    maps = np.zeros_like(like)
    flat, values, where = maps.reshape(-1), pooled.reshape(-1), switches.reshape(-1)
    for i in range(values.size):
        flat[np.uint32(where[i])] += values[i]
    return maps
