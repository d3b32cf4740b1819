"""The screen or the last stage at work."""

from collections.abc import Sequence

import numpy as np

from eventface.detection.integer_layer import IntegerLayer
from eventface.detection.layers import Layer, decode_boxes
from eventface.events.features import FACE_SHARE, patches
from eventface.events.surface import Surface


class Judge:
    def __init__(self, layers: Sequence[Layer], side: int) -> None:
        self._layers, self._side = list(map(IntegerLayer, layers)), side

    def __call__(self, surface: Surface, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of a face at each place, and its box."""
        maps = patches(surface.pyramid, places, self._side, FACE_SHARE)
        for layer in self._layers:
            maps = layer(maps, layer is not self._layers[-1])
        outputs = maps.reshape(len(places), maps.shape[3])
        return outputs[:, 0].astype(float), decode_boxes(outputs, places)
