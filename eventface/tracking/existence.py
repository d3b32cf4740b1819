"""The likelihood ratio that a track is on a face: Wald's sequential test, on what is new."""

import math

from eventface.core.detections import Kind
from eventface.core.settings import TrackerSettings


def missed_log_odds(threshold: float, settings: TrackerSettings) -> float:
    """What finding nothing counts as. A detection that scores no more is no better."""
    return threshold - settings.confirming_evidence


class Existence:
    def __init__(self, settings: TrackerSettings) -> None:
        self._settings = settings
        self.evidence = 0.0
        """The logarithm of that ratio."""
        self.unseen_us, self.unseen_events = 0, 0.0
        """The time, and the events per pixel, since the last hit. The events fade."""
        self.unmeasured_us, self.unmeasured_events = 0, 0.0
        """Likewise since the event branch last looked."""
        self.unframed_us = 0
        """Since the frame branch did."""

    @property
    def may_have_left(self) -> bool:
        """A face cannot leave without making events."""
        return self.unseen_events > self._settings.leaving_events

    @property
    def is_stale(self) -> bool:
        """Whether neither branch has looked at it of late."""
        return min(self.unmeasured_us, self.unframed_us) >= self._settings.recent_us

    def wait(self, elapsed_us: int, events_per_pixel: float) -> None:
        kept = math.exp(-elapsed_us / self._settings.lost_us)
        self.unseen_us += elapsed_us
        self.unmeasured_us += elapsed_us
        self.unframed_us += elapsed_us
        self.unseen_events = max(self.unseen_events * kept + events_per_pixel, 0)
        self.unmeasured_events = max(self.unmeasured_events + events_per_pixel, 0)

    def fade(self, elapsed_us: int) -> None:
        """For a newcomer. The same clutter, seen again and again, would add up to a face."""
        self.evidence *= math.exp(-elapsed_us / self._settings.recent_us)

    def prove(self) -> None:
        self.evidence = max(self.evidence, self._settings.confirming_evidence)

    def take_weight(self, kind: Kind) -> float:
        """The share of a measurement that is new. Silence is no evidence."""
        settings = self._settings
        if kind == "frames":
            news, self.unframed_us = self.unframed_us / settings.fresh_us, 0
        else:
            by_events = self.unmeasured_events / settings.fresh_events
            news = min(by_events, self.unmeasured_us / settings.fresh_us)
            self.unmeasured_us, self.unmeasured_events = 0, 0.0
        return 1 - math.exp(-news)

    def add_evidence(self, log_ratio: float, weight: float, *, is_new: bool) -> None:
        """The bounds keep a long past, or one bad measurement, from outweighing the present."""
        bound = self._settings.confirming_evidence
        total = self.evidence + weight * max(log_ratio, -bound)
        if log_ratio > 0:
            self.unseen_us = 0
            # However little of it is new, it says no less than it would by itself.
            self.evidence = min(max(total, log_ratio, self.evidence), 2 * bound)
        elif is_new:
            self.evidence = total
        elif self.may_have_left:
            self.evidence = max(total, 0)
            if self.evidence:  # Those events stay news until it is settled whether it has left.
                self.unmeasured_events = self.unseen_events
