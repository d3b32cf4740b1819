"""Deciding, window by window, what to follow, what to look at again and when to scan."""

import numpy as np

from eventface.compute.boxes import NO_BOXES, iou
from eventface.core.results import Face
from eventface.detection.detector import Finder
from eventface.detection.follower import Follower, follower_transform
from eventface.events.surface import Surface
from eventface.tracking.roster import Roster
from eventface.tracking.track import NEUTRAL, STILL_A_FACE, SURE, Track

# Periods are times, not windows, so that short windows cost little and change little.
NEW_LOOK_US, LOOK_US, SURE_LOOK_US = 20_000, 40_000, 80_000
SCAN_US = 20_000
# A track is left where it is until its box has had this many events.
FEWEST_EVENTS = 10
VOUCHED_IOU = 0.5


class Tracker:
    def __init__(self, finder: Finder, min_face: float, min_score: float) -> None:
        self._finder, self._min_score = finder, min_score
        self._transform = follower_transform()
        self._roster = Roster(min_face)
        self._t_us = self._scanned_us = self._clock_starts = 0

    def step(self, surface: Surface, *, may_scan: bool = True) -> None:
        roster, t_us = self._roster, surface.closed_us
        if self._clock_starts != surface.clock_starts:
            self._clock_starts = surface.clock_starts
            roster.tracks, self._scanned_us = [], t_us - SCAN_US
        self._t_us = t_us
        self.follow(surface)
        if may_scan and t_us - self._scanned_us >= SCAN_US:
            self._scanned_us = t_us
            self.scan(surface)
        if roster.tracks:
            roster.prune(surface.size, t_us)
        for track in roster.tracks:
            if track.confirmed and not track.follower:
                track.follower = Follower(self._transform, surface.fading, track.box)

    def faces(self) -> tuple[Face, ...]:
        faces = [
            self._roster.face(track, track.box, score)
            for track in self._roster.tracks
            if (score := track.score) >= self._min_score
        ]
        return tuple(sorted(faces))

    def assume_activity(self, events_per_pixel: float) -> None:
        """Have every track looked at again, as after so many events on it."""
        for track in self._roster.tracks:
            track.feel(events_per_pixel, 0)

    def follow(self, surface: Surface) -> None:
        due = []
        for track in self._roster.tracks:
            x, y, w, h = track.box.tolist()
            track.feel(surface.activity_in(x, y, w, h), surface.window_us)
            if track.fresh_activity * w * h < FEWEST_EVENTS:
                continue
            if track.follower:
                track.follower.follow(surface.fading, track.box, track.fresh_activity)
            if self._t_us - track.looked_us >= _look_period_us(track):
                due.append(track)
        if due:
            judged = self._finder.check(surface, np.array([track.box for track in due]))
            for track, log_odds, box in zip(due, *judged, strict=True):
                track.observe(float(log_odds), box, self._t_us)
                if track.follower:
                    track.follower.learn(surface.fading, track.box, track.news)

    def scan(self, surface: Surface) -> None:
        known = [t.box for t in self._roster.tracks if t.confirmed and t.log_odds > NEUTRAL]
        self._roster.adopt(
            self._finder.search(surface, np.array(known) if known else NO_BOXES), self._t_us
        )

    def vouch(self, box: np.ndarray) -> None:
        """Another witness has just seen a face here, so a track on it is not given up."""
        for track in self._roster.tracks:
            if track.was_confirmed and iou(track.box, box) >= VOUCHED_IOU:
                track.reassure(self._t_us)
                track.confirmed = True


def _look_period_us(track: Track) -> int:
    """A promising newcomer is looked at often, to confirm it soon."""
    if track.confirmed and track.log_odds >= SURE:
        return SURE_LOOK_US
    return NEW_LOOK_US if not track.was_confirmed and track.log_odds > STILL_A_FACE else LOOK_US
