"""From a hidden layer's maps to a face's appearance."""

from typing import NamedTuple

import numpy as np

from eventface.compute.jit import kernel, subkernel
from eventface.compute.layers import correlate_layer

DIMENSIONS = 64
HIDDEN_LAYER = -3
"""Its maps still have a place for each feature, and so tell faces apart better than later ones."""


class Embedding(NamedTuple):
    """A linear map that keeps what tells people apart, and drops what their motion adds."""

    weights: np.ndarray
    """[y, x, channel, dimension]"""
    bias: np.ndarray

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """The unit vector for one face's [y, x, channel] maps."""
        return _embed(maps, self.weights, self.bias)


@kernel
def _embed(maps: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return _unit(correlate_layer(maps.reshape(1, *maps.shape), weights, bias, 1, False).reshape(-1))


@kernel
def blend(known: np.ndarray, seen: np.ndarray, rate: float) -> np.ndarray:
    """The appearance that lies this share of the way from one to the other."""
    return _unit(known + np.float32(rate) * (seen - known))


@subkernel
def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.float32(np.sqrt((vector * vector).sum()) + 1e-12)
