"""The tracks of one branch: which detection belongs to which, and which of them live on."""

import functools
import itertools
import math

import numpy as np

from eventface.compute.boxes import intersection_over_minimum, iou
from eventface.core.events import Size
from eventface.core.results import Face
from eventface.detection.detector import Judged
from eventface.tracking.track import NEUTRAL, Track

WORTH_TRACKING = -1.5
# Two boxes are on the same face when this much of the smaller lies in the larger.
SAME_FACE_COVER = 0.6
# A track that has lost its face is taken up again by one that overlaps it this much.
RETURN_IOU = 0.15
# The share of a box that must lie on the sensor. A doubted face at the edge has walked out.
LEAST_VISIBLE, LEAST_VISIBLE_IN_DOUBT = 0.4, 0.75
# Faces are taken up down to the first share of the smallest size that is searched for, and kept
# down to the second, so that one at the limit does not come and go.
SMALLEST_NEW, SMALLEST_KEPT = 0.65, 0.5
# Another box for the same face must be this much surer to take over.
BETTER_BY = 1.0


@functools.lru_cache(maxsize=8)
def _whole(size: Size) -> np.ndarray:
    return np.array([0.0, 0.0, *size])


class Roster:
    def __init__(self, min_face: float) -> None:
        self.tracks: list[Track] = []
        self._min_face = min_face
        self._ids = itertools.count(1)

    def adopt(self, found: Judged, t_us: int) -> None:
        """Give each detection to the track on its face, or to a new one."""
        all_log_odds, boxes = found
        if not len(boxes):
            return
        for log_odds, index in sorted(zip(all_log_odds.tolist(), itertools.count()), reverse=True):
            if log_odds < WORTH_TRACKING:
                break
            box = boxes[index].copy()
            owner = self._owner_of(box)
            if owner is None:
                self.tracks.append(Track.begin(box, log_odds, t_us))
            elif not owner.is_resting and log_odds > max(
                owner.log_odds + BETTER_BY, NEUTRAL if owner.was_confirmed else -math.inf
            ):
                owner.move_to(log_odds, box, t_us)

    def prune(self, size: Size, t_us: int) -> None:
        sensor = _whole(size)
        kept: list[Track] = []
        # The sort is stable, so of two confirmed tracks on one face the elder stays.
        for track in sorted(self.tracks, key=lambda t: (not t.confirmed, not t.was_confirmed)):
            smallest = self._min_face * (SMALLEST_KEPT if track.was_confirmed else SMALLEST_NEW)
            if not track.survives(t_us) or track.box[3] < smallest:
                continue
            is_sure = track.doubted_us is None
            if intersection_over_minimum(track.box, sensor) < (
                LEAST_VISIBLE if is_sure else LEAST_VISIBLE_IN_DOUBT
            ):
                continue
            rival = next(
                (k for k in kept if intersection_over_minimum(k.box, track.box) > SAME_FACE_COVER),
                None,
            )
            if rival is None:
                kept.append(track)
            elif not rival.is_resting and track.log_odds > max(rival.log_odds + BETTER_BY, NEUTRAL):
                rival.move_to(track.log_odds, track.box, t_us)
        self.tracks = kept

    def face(self, track: Track, box: np.ndarray, score: float) -> Face:
        """A track gets its id when it is first reported, so that ids have no gaps."""
        track.track_id = track.track_id or next(self._ids)
        x, y, w, h = box.tolist()
        return Face(
            track.track_id, round(x, 1), round(y, 1), round(w, 1), round(h, 1), round(score, 3)
        )

    def _owner_of(self, box: np.ndarray) -> Track | None:
        def owns(track: Track) -> bool:
            is_lost = track.was_confirmed and track.doubted_us is not None
            return intersection_over_minimum(track.box, box) > SAME_FACE_COVER or (
                is_lost and iou(track.box, box) > RETURN_IOU
            )

        owners = filter(owns, self.tracks)
        return max(
            owners, key=lambda track: (track.was_confirmed, iou(track.box, box)), default=None
        )
