"""Who a tracked face is: what it looks like, and whether another may have taken its place."""

import math
from weakref import WeakSet

import numpy as np

from eventface.core.detections import Box, Detection, Kind
from eventface.core.events import Size
from eventface.core.settings import TrackerSettings

# How far a face's centre lies inside the picture, in its own widths or heights.
HALF_IN_VIEW, WHOLLY_IN_VIEW, AWAY_FROM_EDGE = 0.0, 0.5, 1.0


class Identity:
    """Newcomers come in at the edges. One who covers a face there would go on under its id.

    So a face that turns unclear near an edge is in doubt, until Wald's test on the appearance of
    its next clear detections says whether it is still the same.
    """

    def __init__(self, settings: TrackerSettings) -> None:
        self._settings, self._bound = settings, settings.confirming_evidence / 2
        self._appearances: dict[Kind, np.ndarray] = {}
        """A mean of unit vectors for each branch, and itself one."""
        self.hidden_by: WeakSet[Identity] = WeakSet()
        """Those that it has been behind since it was last in view."""
        self.doubted_us: int | None = None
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
            mean = known + rate * (seen - known)
            self._appearances[detection.kind] = mean / (math.sqrt(mean @ mean) or 1)

    def review(self, box: Box, log_odds: float, size: Size, t_us: int) -> None:
        """With the track's box, and the log-odds of its last measurement."""
        if log_odds > self._settings.birth_threshold + self._bound:
            self._is_known = self._is_known or (
                bool(self._appearances) and _inset(box, size) > WHOLLY_IN_VIEW
            )
        elif self._is_known and self.doubted_us is None and _inset(box, size) < AWAY_FROM_EDGE:
            self.doubted_us, self._evidence = t_us, 0.0

    def is_fresh(self, t_us: int) -> bool:
        """Whether it has only just come into doubt."""
        return self.doubted_us is not None and t_us - self.doubted_us < self._settings.recent_us

    def is_refuted_by(self, detection: Detection, size: Size, t_us: int) -> bool:
        evidence = self._evidence + self._evidence_in(detection, size, t_us)
        return evidence < -self._bound

    def accept(self, detection: Detection, size: Size, t_us: int) -> None:
        self._evidence += self._evidence_in(detection, size, t_us)
        if self._evidence > self._bound:
            self.doubted_us = None

    def _evidence_in(self, detection: Detection, size: Size, t_us: int) -> float:
        """A face that comes back after a while looks like itself only once all of it is in view."""
        if self.doubted_us is None or detection.log_odds <= self._settings.birth_threshold:
            return 0.0
        if _inset(detection.box, size) < (HALF_IN_VIEW if self.is_fresh(t_us) else WHOLLY_IN_VIEW):
            return 0.0
        return self.likeness(detection) or 0.0


def _inset(box: Box, size: Size) -> float:
    left, top, w, h = box
    x, y = left + w / 2, top + h / 2
    return min(x / w, y / h, (size[0] - x) / w, (size[1] - y) / h)
