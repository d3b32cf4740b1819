"""The one tracker. It sees only detections, from either branch or from any other detector."""

import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np

from eventface.compute.boxes import HEAD_MARGIN, distinct
from eventface.core.detections import Detection, Detections
from eventface.core.events import Size
from eventface.core.settings import TrackerSettings
from eventface.tracking.assignment import assign
from eventface.tracking.existence import missed_log_odds
from eventface.tracking.track import CONFIRMED, LOST, OCCLUDED, TENTATIVE, Track

_LAST_RESORT = 1e-3
"""The gain of a match that is made only where there is no other."""


class Tracker:
    """For each moment: `predict`, `update` once with each kind of detections, and `review`."""

    def __init__(self, size: Size, settings: TrackerSettings) -> None:
        self.size, self._settings = size, settings
        self._hopeless = missed_log_odds(settings.birth_threshold, settings)
        """The log-odds at which one detection refutes a newcomer."""
        self.tracks: list[Track] = []
        self.t_us = 0
        self._ids = itertools.count(1)

    def reset(self) -> None:
        """The stream has broken off, and whoever stands in the same place next is someone else."""
        self.tracks = []

    def predict(self, t_us: int, elapsed_us: int, events_per_pixel: Sequence[float]) -> None:
        """Let time pass, with so many events on each track: infinity where they are not known."""
        self.t_us = t_us
        for track, events in zip(self.tracks, events_per_pixel, strict=True):
            track.predict(t_us, elapsed_us, events)

    def update(self, detections: Detections, t_us: int) -> None:
        """Take in the detections of `t_us`, which may lie before or after the prediction's time."""
        if detections.kind == "kcf":
            followed = cast(Sequence[Track], detections.sought)
            for track, detection in zip(followed, detections.found, strict=True):
                track.motion.follow(detection)
        elif detections.found or detections.sought:
            self._associate(detections, t_us)

    def review(self) -> None:
        """Move each track to the state that its evidence and its neighbours call for."""
        enough = self._settings.confirming_evidence
        proven = [track for track in self._merge_newcomers() if track.existence.evidence >= enough]
        if proven:
            self._confirm(proven)
        known = [(t, self._neighbours(t)) for t in self.tracks if t.state is not TENTATIVE]
        for track, neighbours in known:
            self._update_state(track, neighbours)
            track.identity.review(track.motion, track.log_odds, self.size[0])
        self.tracks = list(filter(self._survives, self.tracks))

    def identify(self, track: Track) -> int:
        """A track gets its id when it is first reported, so that ids have no gaps."""
        track.track_id = track.track_id or next(self._ids)
        return track.track_id

    def _associate(self, detections: Detections, t_us: int) -> None:
        (kind, found, sought), tracks, settings = detections, self.tracks, self._settings
        gains = [[track.gain(detection, t_us) for detection in found] for track in tracks]
        matches = assign(gains, lambda i, j: tracks[i].identity.likeness(found[j]) or 0)
        for row, track in enumerate(tracks):
            match: Detection | None = found[matches[row]] if row in matches else None
            if match and track.identity.is_refuted_by(match, self.size[0], self.t_us):
                track.give_way()
                del matches[row]
            elif match and (track in sought or match.is_proven or match.log_odds > track.threshold):
                track.identity.accept(match, self.size[0], self.t_us)
                track.observe(match, t_us)
            elif track in sought:
                track.miss(kind)
        tracks += [
            Track(detection, self.t_us, self.size, settings)
            for column, detection in enumerate(found)
            if detection.log_odds > self._hopeless and column not in matches.values()
        ]

    def _merge_newcomers(self) -> list[Track]:
        """Several tentative tracks on one face would share its detections. The likeliest stays."""
        new = [track for track in self.tracks if track.state is TENTATIVE]
        if len(new) > 1:
            boxes = np.array([track.box for track in new])
            evidence = np.array([track.existence.evidence for track in new])
            new = [new[i] for i in distinct(boxes, evidence)]
            self.tracks = [t for t in self.tracks if t.state is not TENTATIVE or t in new]
        return new

    def _confirm(self, proven: list[Track]) -> None:
        """A newcomer near a missing track is that face come back, and goes on under its id."""
        known = [track for track in self.tracks if track.state is not TENTATIVE]
        gains = [[self._return_gain(old, new) for new in proven] for old in known]
        matches = assign(gains, lambda i, j: known[i].identity.likeness(proven[j].last_match) or 0)
        for row, column in matches.items():
            new, old = proven[column], known[row]
            new.track_id, new.identity = self.identify(old), old.identity
            new.identity.hidden_by.clear()
            self.tracks.remove(old)
        for track in proven:
            track.state = CONFIRMED

    def _return_gain(self, old: Track, new: Track) -> float:
        """It comes back near where it is expected, or else from behind a head that hid it."""
        if not (old.is_missing or old.overlaps(new)):
            return 0.0
        if old.identity.is_refuted_by(new.last_match, self.size[0], self.t_us):
            return 0.0
        distance = old.motion.distance(new.box, self.t_us, old.state)
        gain = 2 * self._settings.confirming_evidence - distance
        if any(t.identity in old.identity.hidden_by for t in self._neighbours(new)):
            return max(gain, _LAST_RESORT)
        return gain

    def _neighbours(self, track: Track) -> list[Track]:
        return [
            t for t in self.tracks if t.state is CONFIRMED and t is not track and _touch(t, track)
        ]

    def _update_state(self, track: Track, neighbours: list[Track]) -> None:
        kalman, (width, height) = track.motion.filter, self.size
        if not (0 <= kalman.x <= width and 0 <= kalman.y <= height):  # It waits where it went out.
            kalman.x, kalman.y = min(max(kalman.x, 0), width), min(max(kalman.y, 0), height)
            kalman.vx = kalman.vy = track.existence.evidence = 0.0
        track.is_overlapped = bool(neighbours)
        is_behind = (
            neighbours
            and track.is_missing
            and track.log_odds < track.threshold
            and any(t.existence.unseen_us < track.existence.unseen_us for t in neighbours)
        )
        if is_behind or track.identity.is_suspect:
            track.existence.evidence = 0.0
        if track.existence.evidence >= self._settings.confirming_evidence:
            if track.state is not CONFIRMED:
                track.identity.hidden_by.clear()
                # Left hidden there, a stand-in would take the face in turns with it.
                self.tracks = [
                    t for t in self.tracks if not (t in neighbours and t.stood_in_for(track))
                ]
            track.state = CONFIRMED
        elif track.state is not CONFIRMED or track.existence.evidence <= 0:
            if track.state is CONFIRMED and neighbours:
                track.motion.coast(track.existence.unseen_us)
            elif track.state is OCCLUDED and not neighbours:
                track.existence.unseen_us = 0
            track.state = OCCLUDED if neighbours else LOST
            track.identity.hidden_by.update(t.identity for t in neighbours)
        if track.state is CONFIRMED:
            track.identity.shown_us = self.t_us

    def _survives(self, track: Track) -> bool:
        if track.state is TENTATIVE:  # A faint face may be in doubt for long.
            return track.log_odds > self._hopeless and not track.existence.is_stale
        return track.state is not LOST or track.existence.unseen_us < self._settings.lost_us


def _touch(first: Track, second: Track) -> bool:
    a, b, reach = first.motion.filter, second.motion.filter, (1 + HEAD_MARGIN) / 2
    return abs(a.x - b.x) < (a.w + b.w) * reach and abs(a.y - b.y) < (a.h + b.h) * reach
