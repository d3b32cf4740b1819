"""One face over time: when it is believed, held and given up."""

import math
from dataclasses import dataclass

import numpy as np

from eventface.detection.follower import Follower

# Evidence is the sum of the log-odds above NEUTRAL. A look counts in full only if this much time
# has passed and this many events per pixel have come: the same surface twice proves nothing.
FULL_LOOK_US, FULL_LOOK_ACTIVITY = 40_000, 0.03
NEUTRAL, CONFIRMING_EVIDENCE = 4.2, 5.5
# One look this good needs no second.
CERTAIN = 9.0
# A confirmed face needs only to look this much like one. While things move there, as when it
# hurries or is behind a hand, it may look as poor as HALF_HIDDEN, for up to HIDDEN_US.
STILL_A_FACE, HALF_HIDDEN = 1.0, -1.5
# A track earns standing, from 0 to 1, in this many looks that are this sure.
SURE, LOOKS_TO_STAND = 7.0, 6.0
# With full standing, a hidden face is shown again after one look this good.
RETURNING = 2.0
MOVING_ACTIVITY = 0.015
# A face cannot leave without making events. Fewer per pixel than this are a blink or noise.
LEAVING_ACTIVITY = 0.25
UNEXPLAINED_FADE_US = 2_000_000
DOUBT_US = 160_000
# An unconfirmed track that looks this poor is dropped at once.
HOPELESS = -4.0
# How long a track that is not shown may wait: a new one, and one whose face may come back.
TENTATIVE_US, HIDDEN_US = 400_000, 3_000_000
# How far a sure look moves the box's centre and its size, and the log-odds at which a look moves
# them half as far. A half-hidden face gives poor boxes.
CENTRE_GAIN, SIZE_GAIN = 0.7, 0.35
TRUSTED_CENTRE, TRUSTED_SIZE = 0.0, 4.5
# A look after fewer events per pixel than this moves the box and teaches the follower less, or both
# would drift as a still face fades into the noise.
NEWS_ACTIVITY = 0.01
# A new face becomes clearer as its events gather, so its last look counts for more.
LEVEL_GAIN, NEW_LEVEL_GAIN = 0.35, 0.8
# The score is a sigmoid of the level, with full standing worth this much, over this spread.
STANDING_LOG_ODDS, SCORE_SPREAD = 6.0, 4.0


def _sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2


@dataclass(eq=False)
class Track:
    box: np.ndarray
    log_odds: float
    """Of the last look."""
    level: float
    """Their running mean."""
    looked_us: int
    seen_us: int
    track_id: int | None = None
    follower: Follower | None = None
    """Only a track that has been confirmed is worth one."""
    confirmed: bool = False
    was_confirmed: bool = False
    standing: float = 0.0
    fresh_activity: float = 0.0
    """Events per pixel since the last look."""
    news: float = 1.0
    """From 0 to 1: how much had happened before the last look."""
    unexplained: float = 0.0
    """Events per pixel since it last looked like a face."""
    doubted_us: int | None = None
    _earlier_evidence: float = 0.0
    _last_weight: float = 1.0

    @classmethod
    def begin(cls, box: np.ndarray, log_odds: float, t_us: int) -> "Track":
        track = cls(box, log_odds, log_odds, t_us, t_us)
        track._confirm_if_proven()
        return track

    @property
    def score(self) -> float:
        belief = _sigmoid((self.level + STANDING_LOG_ODDS * self.standing - NEUTRAL) / SCORE_SPREAD)
        return 0.5 + 0.5 * belief if self.confirmed else 0.499 * belief

    @property
    def is_resting(self) -> bool:
        """Its box is from when it last moved, and better than any that a faded surface gives."""
        return self.confirmed and self.news < 0.5 and self.fresh_activity < NEWS_ACTIVITY / 2

    @property
    def _evidence(self) -> float:
        return self._earlier_evidence + self._last_weight * (self.log_odds - NEUTRAL)

    def feel(self, activity: float, duration_us: int) -> None:
        kept = math.exp(-duration_us / UNEXPLAINED_FADE_US)
        self.fresh_activity = max(self.fresh_activity + activity, 0)
        self.unexplained = max(self.unexplained * kept + activity, 0)

    def observe(self, log_odds: float, box: np.ndarray, t_us: int) -> None:
        """A second look at the same moment takes the place of the first as evidence."""
        activity = self.fresh_activity
        weight = min((t_us - self.looked_us) / FULL_LOOK_US, activity / FULL_LOOK_ACTIVITY, 1)
        if t_us != self.looked_us:
            self._earlier_evidence = min(max(self._evidence, 0), CONFIRMING_EVIDENCE)
            self._last_weight = weight
        self.looked_us, self.fresh_activity, self.log_odds = t_us, 0.0, log_odds
        self.level += (LEVEL_GAIN * weight if self.was_confirmed else NEW_LEVEL_GAIN) * (
            log_odds - self.level
        )
        self.standing = min(self.standing + weight * (log_odds >= SURE) / LOOKS_TO_STAND, 1)
        self.news = min(activity / NEWS_ACTIVITY, 1)
        self._move_towards(box)
        if log_odds > STILL_A_FACE:
            self.reassure(t_us)
            self._confirm_if_proven()
        elif self.unexplained > LEAVING_ACTIVITY:
            excused = log_odds > HALF_HIDDEN and activity > MOVING_ACTIVITY
            if self.doubted_us is None or (excused and t_us - self.seen_us < HIDDEN_US):
                self.doubted_us = t_us

    def move_to(self, log_odds: float, box: np.ndarray, t_us: int) -> None:
        """Take over a better box for the same face."""
        self.box, self.follower = box, None
        self.observe(log_odds, box, t_us)

    def reassure(self, t_us: int) -> None:
        self.seen_us, self.unexplained, self.doubted_us = t_us, 0.0, None

    def survives(self, t_us: int) -> bool:
        """Let time pass. A confirmed track in a silent region lasts for ever."""
        if self.confirmed and self.doubted_us is not None and t_us - self.doubted_us >= DOUBT_US:
            self.confirmed, self.seen_us = False, t_us
        if self.confirmed:
            return True
        if self.was_confirmed:
            return t_us - self.seen_us < HIDDEN_US
        return self.log_odds > HOPELESS and t_us - self.seen_us < TENTATIVE_US

    def _move_towards(self, box: np.ndarray) -> None:
        centre_gain = size_gain = 1.0
        if self.was_confirmed:
            centre_gain = self.news * CENTRE_GAIN * _sigmoid(self.log_odds - TRUSTED_CENTRE)
            size_gain = self.news * SIZE_GAIN * _sigmoid(self.log_odds - TRUSTED_SIZE)
        change = box - self.box
        self.box[:2] += change[:2] * centre_gain + change[2:] * ((centre_gain - size_gain) / 2)
        self.box[2:] += change[2:] * size_gain

    def _confirm_if_proven(self) -> None:
        """A face of good standing that comes back needs little proof."""
        needed = CONFIRMING_EVIDENCE * (1 - self.standing) + (RETURNING - NEUTRAL) * self.standing
        if self.log_odds >= CERTAIN or self._evidence >= needed:
            self.confirmed = self.was_confirmed = True
