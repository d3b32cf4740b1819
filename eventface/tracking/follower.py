"""The KCF that follows one face between looks by the detector."""

import numpy as np

from eventface.detection.boxes import places_of
from eventface.detection.fft import Transform
from eventface.detection.kcf import KernelFilter, peak_shift
from eventface.events.features import patches
from eventface.events.memory import RECENT_UNSIGNED, UNSIGNED
from eventface.jit import kernel

SIDE, FACE = 32, 16.0
"""The patch and the face in it, in samples."""
# The unsigned planes look the same whichever way the face moves.
PLANES_FOLLOWED = (UNSIGNED, RECENT_UNSIGNED)
PEAK_SIGMA, REGULARISATION, LEARNING_RATE = 1.2, 1e-2, 0.6
# Below this response the filter has lost the face, and its peak is chance.
WEAKEST_PEAK = 0.25

_TAPER = np.outer(np.hanning(SIDE), np.hanning(SIDE)).astype(np.float32)


def follower_transform() -> Transform:
    """The FFT plans that all of one tracker's followers share."""
    return Transform(len(PLANES_FOLLOWED), SIDE, SIDE)


class Follower:
    def __init__(self, transform: Transform, planes: np.ndarray, box: np.ndarray) -> None:
        self._filter = KernelFilter(transform, PEAK_SIGMA, REGULARISATION)
        self._filter.learn(_patch(planes, box), 1.0)

    def learn(self, planes: np.ndarray, box: np.ndarray) -> None:
        self._filter.learn(_patch(planes, box), LEARNING_RATE)

    def follow(self, planes: np.ndarray, box: np.ndarray) -> None:
        """Move `box` to where the face has gone."""
        x, y, peak = peak_shift(self._filter.respond(_patch(planes, box)))
        if peak >= WEAKEST_PEAK:
            step = places_of(box[None])[0, 2] / FACE
            box[0] += x * step
            box[1] += y * step


@kernel
def _patch(planes: np.ndarray, box: np.ndarray) -> np.ndarray:
    samples = patches(planes, places_of(box.reshape(1, 4)), SIDE, FACE)[0]
    patch = np.empty((len(PLANES_FOLLOWED), SIDE, SIDE), np.float32)
    for channel, plane in enumerate(PLANES_FOLLOWED):
        mean = samples[:, :, plane].mean()
        for y in range(SIDE):
            for x in range(SIDE):
                patch[channel, y, x] = (samples[y, x, plane] - mean) * _TAPER[y, x]
    return patch
