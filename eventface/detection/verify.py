"""Stages 2 and 3 of the cascade: small CNNs that give each candidate a logit and a better box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eventface.compute.calibration import UNSURE, Calibration
from eventface.compute.embedding import HIDDEN_LAYER
from eventface.compute.layers import Layer, decode_boxes, mean_with_mirrored
from eventface.compute.network import Network
from eventface.events.decay import FadingSurface
from eventface.events.patches import FACE_SHARE, PATCH, mirror, patches
from eventface.events.surface import Surface


class Verified(NamedTuple):
    logits: np.ndarray
    boxes: np.ndarray
    hidden_maps: np.ndarray | None = None


class Verifier:
    def __init__(self, layers: Sequence[Layer], side: int) -> None:
        self._network, self._side = Network(layers, quantised=True), side

    def __call__(self, surface: Surface, candidates: np.ndarray) -> Verified:
        return self.on(surface.fading, candidates)

    def on(self, fading: FadingSurface, candidates: np.ndarray) -> Verified:
        images = patches(fading, candidates, self._side, FACE_SHARE)
        traces = self._network.trace(images)
        outputs = self._revise(images, traces[-1].activations)[:, 0, 0]
        hidden_maps = traces[HIDDEN_LAYER:][0].activations
        return Verified(outputs[:, 0].astype(float), decode_boxes(outputs, candidates), hidden_maps)

    def _revise(self, images: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return outputs


class MirroredVerifier(Verifier):
    def __init__(self, layers: Sequence[Layer], calibration: Calibration) -> None:
        super().__init__(layers, PATCH)
        self._unsure = tuple(map(calibration.logit_for, UNSURE))

    def _revise(self, images: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        (low, high), logits = self._unsure, outputs[:, 0, 0, 0].tolist()
        if unsure := [i for i, logit in enumerate(logits) if low < logit < high]:
            turned = images[unsure]
            mirror(turned)
            outputs[unsure] = mean_with_mirrored(outputs[unsure], self._network(turned))
        return outputs
