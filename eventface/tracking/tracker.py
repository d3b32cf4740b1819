"""Deciding, window by window, what to follow, what to look at again and when to scan."""

import itertools

import numpy as np

from eventface.detection.boxes import covered, iou
from eventface.detection.finder import Finder
from eventface.events.surface import Surface
from eventface.results import Face
from eventface.tracking import track as lifetime
from eventface.tracking.follower import Follower, follower_transform
from eventface.tracking.track import Track

# Periods are times, not windows, so that short windows cost little and change little.
LOOK_US = 40_000
SCAN_US = 40_000
# A track is left where it is until its box has had this many events.
FEWEST_EVENTS = 10
WORTH_TRACKING = -1.5
# Two boxes are on the same face when this much of the smaller lies in the larger.
SAME_FACE_COVER = 0.6
# A hidden track is taken up again by a face that overlaps it this much.
RETURN_IOU = 0.15
LEAST_VISIBLE = 0.4
# Faces are tracked down to this share of the smallest size that is searched for.
SMALLEST_SHARE = 0.65


class Tracker:
    def __init__(self, finder: Finder, min_face: float, min_score: float) -> None:
        self._finder, self._min_score = finder, min_score
        self._smallest = min_face * SMALLEST_SHARE
        self._transform = follower_transform()
        self._ids = itertools.count(1)
        self._tracks: list[Track] = []
        self._t_us = self._scanned_us = 0
        self._clock_starts = 0

    def step(self, surface: Surface, t_us: int, *, may_scan: bool = True) -> tuple[Face, ...]:
        if self._clock_starts != surface.clock_starts:
            self._clock_starts = surface.clock_starts
            self._tracks, self._scanned_us = [], t_us - SCAN_US
        self._t_us = t_us
        self.follow(surface)
        if may_scan and t_us - self._scanned_us >= SCAN_US:
            self._scanned_us = t_us
            self.scan(surface)
        self._prune(surface)
        for track in self._tracks:
            if track.confirmed and not track.follower:
                track.follower = Follower(self._transform, surface.planes, track.box)
        return self._report()

    def follow(self, surface: Surface) -> None:
        due = []
        for track in self._tracks:
            x, y, w, h = track.box.tolist()
            track.feel(surface.activity_in(x, y, w, h), surface.window_us)
            if track.fresh_activity * w * h < FEWEST_EVENTS:
                continue
            if track.follower:
                track.follower.follow(surface.planes, track.box)
            if self._t_us - track.looked_us >= LOOK_US:
                due.append(track)
        if due:
            judged = self._finder.check(surface, np.array([track.box for track in due]))
            for track, log_odds, box in zip(due, *judged, strict=True):
                track.observe(float(log_odds), box, self._t_us)
                if track.follower:
                    track.follower.learn(surface.planes, track.box)

    def scan(self, surface: Surface) -> None:
        known = [
            track.box
            for track in self._tracks
            if track.confirmed and track.log_odds > lifetime.NEUTRAL
        ]
        all_log_odds, boxes = self._finder.search(surface, np.reshape(known, (-1, 4)))
        for index in np.argsort(-all_log_odds, kind="stable"):
            log_odds, box = float(all_log_odds[index]), boxes[index].copy()
            if log_odds < WORTH_TRACKING:
                break
            owner = self._owner_of(box)
            if owner is None:
                self._tracks.append(Track.begin(box, log_odds, self._t_us))
            elif log_odds > max(
                owner.log_odds + 1, lifetime.NEUTRAL if owner.confirmed else -np.inf
            ):
                owner.move_to(log_odds, box, self._t_us)

    def _owner_of(self, box: np.ndarray) -> Track | None:
        """The track that a detection belongs to."""
        owners = [
            track
            for track in self._tracks
            if covered(track.box, box) > SAME_FACE_COVER
            or (
                track.was_confirmed
                and track.log_odds < lifetime.STILL_A_FACE
                and iou(track.box, box) > RETURN_IOU
            )
        ]
        return max(
            owners, key=lambda track: (track.was_confirmed, iou(track.box, box)), default=None
        )

    def _prune(self, surface: Surface) -> None:
        sensor = np.array([0.0, 0.0, *surface.size])
        kept: list[Track] = []
        # The sort is stable, so of two confirmed tracks on one face the elder stays.
        for track in sorted(
            self._tracks, key=lambda track: (not track.confirmed, not track.was_confirmed)
        ):
            if not track.survives(self._t_us) or track.box[3] < self._smallest:
                continue
            if covered(track.box, sensor) < LEAST_VISIBLE:
                continue
            rival = next((k for k in kept if covered(k.box, track.box) > SAME_FACE_COVER), None)
            if rival is None:
                kept.append(track)
            elif track.log_odds > max(rival.log_odds + 1, lifetime.NEUTRAL):
                rival.move_to(track.log_odds, track.box, self._t_us)
        self._tracks = kept

    def _report(self) -> tuple[Face, ...]:
        faces = []
        for track in self._tracks:
            if (score := track.score) >= self._min_score:
                track.track_id = track.track_id or next(self._ids)
                x, y, w, h = (round(value, 1) for value in track.box.tolist())
                faces.append(Face(track.track_id, x, y, w, h, round(score, 3)))
        return tuple(sorted(faces, key=lambda face: face.track_id))
