"""One face over time: when it is believed, held and given up."""

import math
from dataclasses import dataclass

import numpy as np

from eventface.tracking.follower import Follower

# Evidence is the sum of the log-odds above NEUTRAL. A look counts in full only if this much time
# has passed and this many events per pixel have come: the same surface twice proves nothing.
FULL_LOOK_US, FULL_LOOK_ACTIVITY = 40_000, 0.03
NEUTRAL, CONFIRMING_EVIDENCE, REFUTING_EVIDENCE = 3.0, 3.0, -8.0
# A confirmed face is allowed to look much worse than a new one.
STILL_A_FACE = -3.0
# A face cannot leave without making events. Fewer per pixel than this are a blink or noise.
LEAVING_ACTIVITY = 0.25
UNEXPLAINED_FADE_US = 2_000_000
DOUBT_US = 200_000
# How long a track that is not shown may wait: a new one, and one whose face may come back.
TENTATIVE_US, HIDDEN_US = 400_000, 1_500_000
# How far a sure look moves the box's centre and its size.
CENTRE_GAIN, SIZE_GAIN = 0.7, 0.35
# The log-odds at which a look moves them half as far. A half-hidden face gives poor boxes.
TRUSTED_CENTRE, TRUSTED_SIZE = 0.0, 2.5
LEVEL_GAIN = 0.35


def _sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


@dataclass(eq=False)
class Track:
    box: np.ndarray
    log_odds: float
    """Of the last look."""
    level: float
    """Their running mean."""
    evidence: float
    looked_us: int
    seen_us: int
    track_id: int | None = None
    follower: Follower | None = None
    """Only a confirmed track is worth one."""
    confirmed: bool = False
    was_confirmed: bool = False
    fresh_activity: float = 0.0
    """Events per pixel since the last look."""
    unexplained: float = 0.0
    """Events per pixel since it last looked like a face."""
    doubted_us: int | None = None

    @classmethod
    def begin(cls, box: np.ndarray, log_odds: float, t_us: int) -> "Track":
        track = cls(box, log_odds, log_odds, log_odds - NEUTRAL, t_us, t_us)
        track._confirm_if_proven()
        return track

    @property
    def score(self) -> float:
        if self.confirmed:
            return 0.5 + 0.5 * _sigmoid(self.level / 2)
        return 0.499 * _sigmoid((self.level + self.evidence / 2) / 2 + self.was_confirmed)

    def feel(self, activity: float, duration_us: int) -> None:
        kept = math.exp(-duration_us / UNEXPLAINED_FADE_US)
        self.fresh_activity = max(self.fresh_activity + activity, 0)
        self.unexplained = max(self.unexplained * kept + activity, 0)

    def observe(self, log_odds: float, box: np.ndarray, t_us: int) -> None:
        weight = min(
            (t_us - self.looked_us) / FULL_LOOK_US, self.fresh_activity / FULL_LOOK_ACTIVITY, 1
        )
        self.looked_us, self.fresh_activity, self.log_odds = t_us, 0.0, log_odds
        self.level += LEVEL_GAIN * weight * (log_odds - self.level)
        self.evidence += weight * (log_odds - NEUTRAL)
        # A look that is far better than the evidence so far stands by itself.
        self.evidence = min(
            max(self.evidence, log_odds - NEUTRAL, REFUTING_EVIDENCE), CONFIRMING_EVIDENCE
        )
        trust = _sigmoid(log_odds - TRUSTED_CENTRE) if self.confirmed else 1.0
        size_trust = _sigmoid(log_odds - TRUSTED_SIZE) if self.confirmed else 1.0
        growth = (box[2:] - self.box[2:]) * (size_trust * SIZE_GAIN)
        shift = (box[:2] - self.box[:2] + (box[2:] - self.box[2:]) / 2) * (trust * CENTRE_GAIN)
        self.box[:2] += shift - growth / 2
        self.box[2:] += growth
        if log_odds > STILL_A_FACE:
            self.reassure(t_us)
            self._confirm_if_proven()
        elif self.doubted_us is None and self.unexplained > LEAVING_ACTIVITY:
            self.doubted_us = t_us

    def reassure(self, t_us: int) -> None:
        self.seen_us, self.unexplained, self.doubted_us = t_us, 0.0, None

    def move_to(self, log_odds: float, box: np.ndarray, t_us: int) -> None:
        """Take over a better box for the same face."""
        self.box, self.follower = box, None
        self.observe(log_odds, box, t_us)

    def survives(self, t_us: int) -> bool:
        """Let time pass. A confirmed track in a silent region lasts for ever."""
        if self.confirmed and self.doubted_us is not None and t_us - self.doubted_us >= DOUBT_US:
            self.hide(t_us)
        if self.confirmed:
            return True
        if self.was_confirmed:
            return t_us - self.seen_us < HIDDEN_US
        return self.evidence > REFUTING_EVIDENCE and t_us - self.seen_us < TENTATIVE_US

    def hide(self, t_us: int) -> None:
        self.confirmed, self.seen_us, self.evidence = False, t_us, min(self.evidence, 0)
        self.follower = None

    def _confirm_if_proven(self) -> None:
        if self.evidence >= (0 if self.was_confirmed else CONFIRMING_EVIDENCE):
            self.confirmed = self.was_confirmed = True
