"""One face over time, and what a detection does to its motion, existence and identity."""

import math

import numpy as np

from eventface.compute.boxes import NMS_IOU, iou
from eventface.core.detections import Box, Detection, Kind, TrackState
from eventface.core.events import Size
from eventface.core.results import CONFIRMED_SCORE
from eventface.core.settings import TrackerSettings
from eventface.tracking.existence import Existence, missed_log_odds
from eventface.tracking.identity import Identity
from eventface.tracking.motion import Motion

TENTATIVE, CONFIRMED, OCCLUDED, LOST = TrackState
WEAK_ALLOWANCE = 0.1
"""A face that shows little of itself is this much less similar to itself."""


class Track:
    def __init__(self, first: Detection, t_us: int, size: Size, settings: TrackerSettings) -> None:
        self._settings, self._size, self.last_match = settings, size, first
        self.motion = Motion(first, t_us, settings)
        self.existence, self.identity = Existence(settings), Identity(t_us, settings)
        self.identity.learn(first, 1.0)
        self.state = TENTATIVE
        self.track_id: int | None = None
        self.is_overlapped = False
        self.log_odds = self._mean_log_odds = self._best_log_odds = first.log_odds
        self._weigh(first.log_odds, 1.0)
        if first.is_proven:
            self.existence.prove()

    @property
    def box(self) -> Box:
        return self.motion.event_box

    @property
    def unfollowed_events(self) -> float:
        return self.motion.unfollowed_events

    @property
    def threshold(self) -> float:
        """The log-odds above which a detection is a hit. Newcomers compete with all clutter."""
        settings = self._settings
        if self.state is TENTATIVE:
            return settings.birth_threshold_for(self.motion.filter.h, self._size)
        return settings.keep_threshold if self._may_score_low else settings.middle_threshold

    @property
    def _may_score_low(self) -> bool:
        """Whether it has once been beyond doubt, or is smeared by its speed. Clutter is neither."""
        settings, kalman = self._settings, self.motion.filter
        if self._best_log_odds >= settings.birth_threshold + settings.confirming_evidence:
            return True
        step = math.hypot(kalman.vx, kalman.vy) / kalman.h * settings.fresh_us / 1e6
        return self.state is CONFIRMED and step > settings.association_radius

    @property
    def is_missing(self) -> bool:
        """Whether it has an id to keep, but no face just now."""
        if self.state is CONFIRMED:
            return self.log_odds < self.threshold and self.existence.may_have_left
        return self.state is not TENTATIVE

    @property
    def is_contested(self) -> bool:
        return self.is_overlapped or self.identity.is_fresh(self.motion.t_us)

    @property
    def score(self) -> float:
        """By how it has looked of late. A face that was just missed has mostly gone."""
        settings = self._settings
        margin = self._mean_log_odds - settings.birth_threshold
        belief = _sigmoid(margin / settings.confirming_evidence)
        if self.state is CONFIRMED and (self.motion.is_placed_by_frames or not self.is_missing):
            return CONFIRMED_SCORE + (1 - CONFIRMED_SCORE) * belief
        return min(CONFIRMED_SCORE * belief, 0.499)  # Rounding must not confirm it.

    def predict(self, t_us: int, elapsed_us: int, events_per_pixel: float) -> None:
        self.existence.wait(elapsed_us, events_per_pixel)
        if self.state is TENTATIVE:
            self.existence.fade(elapsed_us)
        self.motion.predict(t_us, elapsed_us, events_per_pixel, self.state)

    def gain(self, detection: Detection, t_us: int) -> float:
        """How much likelier this detection is than a miss, as a logarithm."""
        bound = self._settings.confirming_evidence
        distance = self.motion.distance(self.motion.unbiased(detection), t_us, self.state)
        return min(detection.log_odds - self.threshold, bound) + bound - distance

    def observe(self, detection: Detection, t_us: int) -> None:
        settings, log_odds, is_new = self._settings, detection.log_odds, self.state is TENTATIVE
        existence, self.last_match = self.existence, detection
        waited_us = existence.unframed_us if detection.kind == "frames" else existence.unmeasured_us
        # A half-hidden face gives a poor box, and a faded one an old box.
        trust = _sigmoid(log_odds - settings.birth_threshold)
        if detection.kind == "events":
            trust *= 1 - math.exp(-existence.unseen_events / settings.fresh_events)
        # A torso, or a blend of two heads, may score as a half-hidden face does.
        is_weak = log_odds < settings.birth_threshold and self.state in (CONFIRMED, LOST)
        likeness = self.identity.likeness(detection) if is_weak or self.is_overlapped else None
        if likeness is not None:
            trust *= _sigmoid(likeness)
            likeness += WEAK_ALLOWANCE * settings.appearance_weight
            # Likeness holds a face, but brings back none that is missing: its trace has it too.
            if is_weak and (likeness < 0 or (self._may_score_low and not self.is_missing)):
                log_odds = min(log_odds + likeness, settings.birth_threshold)
        # A face grows clearer as its events gather, and its first boxes may have been far off.
        if detection.log_odds > self._best_log_odds and not self.is_overlapped:
            self._best_log_odds = detection.log_odds
            self.motion.filter.loosen()
        if trust > 0 and (self.state in (TENTATIVE, CONFIRMED) or log_odds > self.threshold):
            self.motion.locate(detection, t_us, trust)
        if is_new or (self.state is CONFIRMED and not self.is_overlapped):
            recency = 1 - math.exp(-waited_us / settings.recent_us)
            self.identity.learn(detection, 1.0 if is_new else trust * recency)
        fall = self._mean_log_odds - detection.log_odds
        self._measured(detection.kind, log_odds, detection.novelty)
        if detection.is_proven:
            existence.prove()
        # What a face leaves behind looks like it too. So a hit by likeness alone explains no
        # events, and nor does one far below how it has looked of late.
        if (
            min(log_odds, detection.log_odds) > self.threshold
            and fall < settings.confirming_evidence
        ):
            existence.unseen_events = 0.0

    def miss(self, kind: Kind) -> None:
        self._measured(kind, missed_log_odds(self.threshold, self._settings))

    def stood_in_for(self, other: Track) -> bool:
        """Whether the other, away since before this one began, has just taken its face back."""
        return (
            self.identity.first_us >= other.identity.shown_us
            and self.log_odds < self.threshold
            and self.overlaps(other)
        )

    def overlaps(self, other: Track) -> bool:
        return iou(np.array(self.box), np.array(other.box)) > NMS_IOU

    def give_way(self) -> None:
        """To the stranger who has come in front of it. It went on from where it turned unclear."""
        assert self.identity.doubted_us is not None
        self.motion.coast(self.motion.t_us - self.identity.doubted_us)
        self.state, self.existence.evidence = LOST, 0.0

    def _measured(self, kind: Kind, log_odds: float, novelty: float = 1.0) -> None:
        if kind == "events":
            self.motion.mark_followed()
        self._weigh(log_odds, novelty * self.existence.take_weight(kind))

    def _weigh(self, log_odds: float, weight: float) -> None:
        is_new = self.state is TENTATIVE
        self.existence.add_evidence(log_odds - self.threshold, weight, is_new=is_new)
        self._mean_log_odds += (1 if is_new else weight / 2) * (log_odds - self._mean_log_odds)
        self.log_odds = log_odds


def _sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
