"""Who a tracked face is: what it looks like, and whether another may have taken its place."""

from weakref import WeakSet

import numpy as np

from eventface.compute.embedding import blend
from eventface.core.detections import Box, Detection, Kind
from eventface.core.settings import TrackerSettings
from eventface.tracking.motion import Motion

# How far a face's centre lies from the nearer side of the picture, in its own widths.
HALF_IN_VIEW, WHOLLY_IN_VIEW = 0.0, 0.5


class Identity:
    """Newcomers come in at the sides. One who covers a face there would go on under its id.

    So a face that turns unclear on its way out is in doubt, until Wald's test on the appearance of
    its next clear detections says whether it is still the same.
    """

    def __init__(self, t_us: int, settings: TrackerSettings) -> None:
        self._settings, self._bound = settings, settings.confirming_evidence / 2
        self._appearances: dict[Kind, np.ndarray] = {}
        """A mean of unit vectors for each branch, and itself one."""
        self.hidden_by: WeakSet[Identity] = WeakSet()
        """Those that it has been behind since it was last in view."""
        self.first_us = self.shown_us = t_us
        """When it was first seen, and when it was last confirmed."""
        self.doubted_us: int | None = None
        self.is_suspect = False
        """Whether the test leans against it, and its last detection did too."""
        self._evidence, self._is_known = 0.0, False

    def likeness(self, detection: Detection) -> float | None:
        """The log-odds, by appearance, that it is this face, if its branch has seen that."""
        known, seen = self._appearances.get(detection.kind), detection.appearance
        if known is None or seen is None:
            return None
        return self._settings.appearance_weight * (
            float(known @ seen) - self._settings.same_appearance
        )

    def learn(self, detection: Detection, rate: float) -> None:
        if (seen := detection.appearance) is not None and self.doubted_us is None:
            known = self._appearances.get(detection.kind, seen)
            self._appearances[detection.kind] = blend(known, seen, rate)

    def review(self, motion: Motion, log_odds: float, width: int) -> None:
        """With the log-odds of the track's last measurement."""
        settings, kalman = self._settings, motion.filter
        if log_odds > settings.birth_threshold + self._bound:
            if not self._is_known and self._appearances:
                self._is_known = _inset(kalman.box, width) > WHOLLY_IN_VIEW
        elif self._is_known and self.doubted_us is None:
            left, top, w, h = kalman.box
            # Further in, a newcomer has a track of its own. And a face that reappears seems fast.
            step = min(max(kalman.vx * settings.recent_us / 1e6, -w), w)
            if _inset((left + step, top, w, h), width) < WHOLLY_IN_VIEW:
                self.doubted_us, self._evidence = motion.t_us, 0.0

    def is_fresh(self, t_us: int) -> bool:
        """Whether it has only just come into doubt."""
        return self.doubted_us is not None and t_us - self.doubted_us < self._settings.recent_us

    def is_refuted_by(self, detection: Detection, width: int, t_us: int) -> bool:
        evidence = self._evidence + self._evidence_in(detection, width, t_us)
        return evidence < -self._bound

    def accept(self, detection: Detection, width: int, t_us: int) -> None:
        step = self._evidence_in(detection, width, t_us)
        self._evidence += step
        self.is_suspect = step < 0 and self._evidence < 0
        if self._evidence > self._bound:
            self.doubted_us = None

    def _evidence_in(self, detection: Detection, width: int, t_us: int) -> float:
        """A face that comes back after a while looks like itself only once all of it is in view."""
        if self.doubted_us is None or detection.log_odds <= self._settings.birth_threshold:
            return 0.0
        likeness = self.likeness(detection) or 0.0
        needed = HALF_IN_VIEW if self.is_fresh(t_us) else WHOLLY_IN_VIEW
        return likeness if _inset(detection.box, width) >= needed else max(likeness, 0.0)


def _inset(box: Box, width: int) -> float:
    left, _, w, _ = box
    return min(left, width - left - w) / w + 0.5
