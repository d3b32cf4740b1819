"""The KCFs that follow faces from one verification to the next."""

import math
from collections.abc import Sequence

import numpy as np

from eventface.compute.boxes import FACE_ASPECT, candidates_of
from eventface.compute.fft import Transform
from eventface.compute.jit import kernel
from eventface.compute.kcf import KernelFilter, peak_shift
from eventface.core.detections import Box, Detection, Detections, Target, TrackState
from eventface.events.decay import PLANES, RECENT_UNSIGNED, UNSIGNED, FadingSurface
from eventface.events.patches import patches
from eventface.events.surface import Surface

SIDE, FACE_SHARE = 32, 0.5
# The unsigned planes look the same whichever way the face moves.
PLANES_FOLLOWED = (UNSIGNED, RECENT_UNSIGNED)
PEAK_SIGMA, REGULARISATION, LEARNING_RATE = 1.2, 1e-2, 0.6
# Below this response the filter has lost the face, and its peak is chance.
WEAKEST_PEAK = 0.25
# Until so many events per pixel have come, the tracker's prediction is as good.
STEP_EVENTS = 0.05
# A face that has rested this long has faded, and its template is mostly noise.
STALE_US = 1_000_000

_TAPER = np.outer(np.hanning(SIDE), np.hanning(SIDE)).astype(np.float32).ravel()


class Follower:
    """Where two heads touch, a KCF would follow the one in front, so neither has one."""

    def __init__(self) -> None:
        self._transform = Transform(len(PLANES_FOLLOWED), SIDE, SIDE)
        self._filters: dict[Target, KernelFilter] = {}

    def follow(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        followed, found = [], []
        for target in targets:
            is_due = target.unfollowed_events >= STEP_EVENTS
            if is_due and target in self._filters and target.existence.unseen_us < STALE_US:
                left, top, w, h = box = target.box
                x, y, peak = peak_shift(self._filters[target].respond(_patch(surface.fading, box)))
                if peak >= WEAKEST_PEAK:
                    step = math.sqrt(w * h / FACE_ASPECT) / (SIDE * FACE_SHARE)
                    followed.append(target)
                    found.append(Detection("kcf", (left + x * step, top + y * step, w, h), 0.0))
        return Detections("kcf", found, followed)

    def learn(self, surface: Surface, targets: Sequence[Target]) -> None:
        """From the faces that have just been verified, where the tracker now has them.

        Misses count too: a template from hits alone loses more of the faces that cross.
        """
        filters, self._filters = self._filters, {}
        for target in targets:
            if target.state is TrackState.CONFIRMED and not target.is_overlapped:
                if target not in filters:
                    filters[target] = KernelFilter(self._transform, PEAK_SIGMA, REGULARISATION)
                    filters[target].learn(_patch(surface.fading, target.box), 1.0)
                elif not target.existence.unmeasured_us:
                    filters[target].learn(_patch(surface.fading, target.box), LEARNING_RATE)
                self._filters[target] = filters[target]


@kernel
def _patch(fading: FadingSurface, box: Box) -> np.ndarray:
    """The followed planes round a box, less their means, and faded out towards the edges."""
    patch = np.empty((len(PLANES_FOLLOWED), SIDE * SIDE), np.float32)
    flat = patches(
        fading, candidates_of(np.array(box).reshape(1, 4)), int(SIDE), FACE_SHARE
    ).reshape(-1)
    for channel, plane in enumerate(PLANES_FOLLOWED):
        values, total = patch[channel], np.float32(0)
        for i in range(SIDE * SIDE):
            values[i] = flat[np.uint64(i * PLANES + plane)]
            total += values[i]
        for i in range(SIDE * SIDE):
            values[i] = (values[i] - total / np.float32(SIDE * SIDE)) * _TAPER[i]
    return patch.reshape(-1, SIDE, SIDE)
