"""The KCF that follows one face between looks by the detector."""

import math

import numpy as np

from eventface.compute.boxes import FACE_ASPECT, candidates_of
from eventface.compute.fft import Transform
from eventface.compute.jit import kernel
from eventface.compute.kcf import KernelFilter, peak_shift
from eventface.events.decay import PLANES, RECENT_UNSIGNED, UNSIGNED, FadingSurface
from eventface.events.patches import patches

SIDE, FACE_SHARE = 32, 0.5
# The unsigned planes look the same whichever way the face moves.
PLANES_FOLLOWED = (UNSIGNED, RECENT_UNSIGNED)
PEAK_SIGMA, REGULARISATION, LEARNING_RATE = 1.2, 1e-2, 0.6
# Below this response the filter has lost the face, and its peak is chance.
WEAKEST_PEAK = 0.25
# A face cannot move far on few events: at most this many samples for an event per pixel.
SHIFT_PER_ACTIVITY = 150.0

_TAPER = np.outer(np.hanning(SIDE), np.hanning(SIDE)).astype(np.float32).ravel()


def follower_transform() -> Transform:
    """The FFT plans that all of one tracker's followers share."""
    return Transform(len(PLANES_FOLLOWED), SIDE, SIDE)


class Follower:
    def __init__(self, transform: Transform, fading: FadingSurface, box: np.ndarray) -> None:
        self._filter = KernelFilter(transform, PEAK_SIGMA, REGULARISATION)
        self._filter.learn(_patch(fading, box), 1.0)

    def learn(self, fading: FadingSurface, box: np.ndarray, weight: float) -> None:
        self._filter.learn(_patch(fading, box), LEARNING_RATE * weight)

    def follow(self, fading: FadingSurface, box: np.ndarray, activity: float) -> None:
        """Move `box` to where the face has gone, after so many events per pixel on it."""
        x, y, peak = peak_shift(self._filter.respond(_patch(fading, box)))
        if peak >= WEAKEST_PEAK and math.hypot(x, y) <= SHIFT_PER_ACTIVITY * activity + 0.5:
            step = math.sqrt(box[2] * box[3] / FACE_ASPECT) / (SIDE * FACE_SHARE)
            box[0] += x * step
            box[1] += y * step


@kernel
def _patch(fading: FadingSurface, box: np.ndarray) -> np.ndarray:
    """The followed planes round a box, less their means, and faded out towards the edges."""
    patch = np.empty((len(PLANES_FOLLOWED), SIDE * SIDE), np.float32)
    flat = patches(fading, candidates_of(box.reshape(1, 4)), int(SIDE), FACE_SHARE).reshape(-1)
    for channel, plane in enumerate(PLANES_FOLLOWED):
        values, total = patch[channel], np.float32(0)
        for i in range(SIDE * SIDE):
            values[i] = flat[np.uint64(i * PLANES + plane)]
            total += values[i]
        for i in range(SIDE * SIDE):
            values[i] = (values[i] - total / np.float32(SIDE * SIDE)) * _TAPER[i]
    return patch.reshape(-1, SIDE, SIDE)
