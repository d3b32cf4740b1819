"""The screen and the last stage at work."""

from collections.abc import Sequence

import numpy as np

from eventface.compute.integer_layer import IntegerLayer
from eventface.compute.layers import Layer, decode_boxes
from eventface.events.patches import FACE_SHARE, PATCH, mirror, patches
from eventface.events.surface import Surface

# Between these log-odds, the last stage looks at the mirror image too. The mean of two looks is
# seldom high by chance, which earns it a bonus.
UNSURE, TWO_LOOKS_BONUS = (1.0, 8.0), 1.0


class Verifier:
    def __init__(self, layers: Sequence[Layer], side: int) -> None:
        self._layers, self._side = list(map(IntegerLayer, layers)), side

    def __call__(self, surface: Surface, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of a face at each candidate, and its box."""
        outputs = self.outputs(patches(surface.fading, candidates, self._side, FACE_SHARE))
        return outputs[:, 0].astype(float), decode_boxes(outputs, candidates)

    def outputs(self, maps: np.ndarray) -> np.ndarray:
        for layer in self._layers:
            maps = layer(maps, layer is not self._layers[-1])
        return maps.reshape(len(maps), maps.shape[3])


class MirroredVerifier(Verifier):
    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__(layers, PATCH)

    def outputs(self, maps: np.ndarray) -> np.ndarray:
        outputs = super().outputs(maps)
        unsure = [
            i for i, odds in enumerate(outputs[:, 0].tolist()) if UNSURE[0] < odds < UNSURE[1]
        ]
        if unsure:
            images = maps[unsure]
            mirror(images)
            mirrored = super().outputs(images)
            mirrored[:, 0] += 2 * TWO_LOOKS_BONUS
            mirrored[:, 1] *= -1
            outputs[unsure] = (outputs[unsure] + mirrored) / 2
        return outputs
