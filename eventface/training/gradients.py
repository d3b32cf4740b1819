"""Back-propagation through the filter layers, and the step that follows it."""

from collections.abc import Sequence

import numpy as np

from eventface.compute.jit import kernel
from eventface.compute.layers import (
    Layer,
    transpose_filters,
    transposed_convolution,
    window_offsets,
)
from eventface.compute.network import Trace, unpool
from eventface.compute.product import add_product

MOMENTUM = 0.92
WEIGHT_DECAY = 0.03
# The quintic of the Muon optimiser (Jordan et al.), which drives singular values towards 1.
_QUINTIC, _QUINTIC_STEPS = (3.4445, -4.7750, 2.0315), 5


def backpropagate(
    layers: Sequence[Layer], traces: Sequence[Trace], output_gradient: np.ndarray
) -> list[np.ndarray]:
    """For each layer, the gradient as [tap, filter], with that of the bias as a last row."""
    gradients, upstream = [], output_gradient.reshape(traces[-1].activations.shape)
    for layer, trace in zip(layers[::-1], traces[::-1], strict=True):
        if trace.pooled:
            upstream = unpool(upstream, trace.activations, layer.pool, layer.pool_stride)
        below, side = trace.padded_input, len(layer.weights)
        gradients.append(weight_gradient(below, upstream, side, layer.stride))
        if trace is not traces[0]:
            transposed = transpose_filters(layer.weights)
            upstream = transposed_convolution(upstream, transposed, below, side, layer.stride)
            _gate(upstream, below)
    return gradients[::-1]


def optimiser_step(layer: Layer, gradient: np.ndarray, velocity: np.ndarray, rate: float) -> None:
    """Step in place along the orthogonalised Nesterov momentum, which needs few passes."""
    velocity *= MOMENTUM
    velocity += gradient
    step = gradient + MOMENTUM * velocity
    step /= np.linalg.norm(step) + 1e-12
    a, b, c = _QUINTIC
    for _ in range(_QUINTIC_STEPS):
        gram = step.T @ step
        step = a * step + step @ (b * gram + c * gram @ gram)
    layer.weights[:] -= rate * (
        step[:-1].reshape(layer.weights.shape) + WEIGHT_DECAY * layer.weights
    )
    layer.bias[:] -= rate * step[-1]


@kernel
def weight_gradient(below: np.ndarray, upstream: np.ndarray, side: int, stride: int) -> np.ndarray:
    corners, taps = window_offsets(below.shape, side, stride)
    filters = upstream.shape[3]
    gradient = np.zeros((taps.size + 1, filters), np.float32)
    flat, positions = gradient.reshape(-1), corners.reshape(-1)
    errors, source = upstream.reshape(-1), below.reshape(-1)
    # A few positions at a time, so that they stay in the first-level cache.
    for first in range(0, positions.size, 128):
        part = errors[first * filters : (first + 128) * filters]
        add_product(source, taps, positions[first : first + 128], part, flat)
    for row in upstream.reshape(-1, filters):
        for i in range(filters):
            gradient[taps.size, i] += row[i]
    return gradient


@kernel
def _gate(gradient: np.ndarray, rectified: np.ndarray) -> None:
    flat, inputs = gradient.reshape(-1), rectified.reshape(-1)
    for i in range(flat.size):
        flat[i] = flat[i] if inputs[i] > 0 else 0
