"""Frames in, steady boxes out, fewer than L frames later. No I/O and no threads."""

import math
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from eventface.compute.boxes import NMS_IOU, iou_matrix
from eventface.core.clock import is_jump
from eventface.core.images import Pyramid
from eventface.core.orient import orient_picture
from eventface.core.results import Frame, Result
from eventface.core.settings import Settings
from eventface.formats.tones import eight_bit
from eventface.frames import search
from eventface.frames.backbone import load_backbone
from eventface.frames.glimpse import Glimpse, Observer, partly_the_same
from eventface.frames.method import STRIDE, WINDOW
from eventface.tracking.roster import Roster
from eventface.tracking.track import HALF_HIDDEN, NEUTRAL, STILL_A_FACE, Track

# Each level of the pyramid is searched once in so many frames, on this one of them. The finest is
# half of all the work.
SEARCH_TURNS = ((16, 0), (16, 8), (8, 4), (8, 2), (8, 6))
FACES_PER_LEVEL = 16
# Unlike a face in events, one in a frame does not get clearer by waiting.
WORTH_A_LOOK = 1.0
# Thumbnails that correlate less than this, and differ by this many grey levels, are across a cut.
THUMBNAIL, CUT_CORRELATION, CUT_DIFFERENCE = (32, 24), 0.6, 12


@dataclass
class _Pending:
    frame: Frame
    glimpses: dict[Track, Glimpse]
    scores: dict[Track, float]
    sums: dict[Track, np.ndarray] = field(default_factory=dict)
    """The weighted boxes from the windows that the frame is in, and last their weight."""


class Cropper:
    def __init__(self, settings: Settings | None = None, *, pictures: bool = False) -> None:
        self._settings, self._pictures = settings or Settings(), pictures
        backbone = load_backbone(self._settings.backbone)
        self._finder = backbone if backbone.metadata.finds_faces else load_backbone()
        self._observer = Observer(self._finder, backbone, self._settings.response_map)
        self._roster = Roster(self._settings.min_face)
        self._pending: list[_Pending] = []
        self._previous: tuple[Frame, np.ndarray] | None = None
        self._last_seen: WeakKeyDictionary[Track, Glimpse] = WeakKeyDictionary()
        self._shot_length = 0

    def update(self, frame: Frame) -> list[Result]:
        frame = Frame(int(frame.t_us), orient_picture(eight_bit(frame.image), self._settings))
        image = frame.image
        grey = Pyramid(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        thumbnail = grey.thumbnail(THUMBNAIL)
        results = self.flush() if self._is_cut(frame, thumbnail) else []
        self._pending.append(self._track(frame, grey))
        self._previous, self._shot_length = (frame, thumbnail), self._shot_length + 1
        return results + (self._close_window(STRIDE) if len(self._pending) == WINDOW else [])

    def flush(self) -> list[Result]:
        """End the shot: give out the frames that are waiting, and start afresh."""
        results = self._close_window(len(self._pending))
        self._roster.tracks, self._previous, self._shot_length = [], None, 0
        return results

    def warm_up(self) -> None:
        """Load or compile every kernel, which would otherwise hold the GIL in a live run."""
        image = np.zeros((128, 128), np.uint8)
        self.update(Frame(0, image))
        self.flush()
        pyramid, box = Pyramid(image), np.array([40.0, 40, 30, 40])
        self._observer.steady([self._observer.look(pyramid, pyramid, box) for _ in range(2)])

    def _is_cut(self, frame: Frame, thumbnail: np.ndarray) -> bool:
        if self._previous is None:
            return False
        before, earlier = self._previous
        if frame.image.shape != before.image.shape or is_jump(frame.t_us - before.t_us):
            return True
        if cv2.norm(thumbnail, earlier, cv2.NORM_L1) < CUT_DIFFERENCE * thumbnail.size:
            return False
        return cv2.matchTemplate(thumbnail, earlier, cv2.TM_CCOEFF_NORMED).item() < CUT_CORRELATION

    def _track(self, frame: Frame, grey: Pyramid) -> _Pending:
        roster, colour, glimpses = self._roster, Pyramid(frame.image), {}
        for track in roster.tracks:
            glimpse = self._observer.look(grey, colour, track.box)
            track.feel(1.0, 0)  # Every frame is news, unlike an event surface at rest.
            track.observe(self._allowing_for_cover(track, glimpse), glimpse.box, frame.t_us)
            glimpses[track] = track.box, glimpse
        known = np.reshape(
            [t.box for t in roster.tracks if t.confirmed and t.log_odds > NEUTRAL], (-1, 4)
        )
        for number, level in enumerate(search.levels(frame.image.shape, self._settings.min_face)):
            period, turn = SEARCH_TURNS[min(number, len(SEARCH_TURNS) - 1)]
            if not self._shot_length or self._shot_length % period == turn:
                log_odds, boxes = search.search(
                    self._finder, grey, level, WORTH_A_LOOK, FACES_PER_LEVEL
                )
                new = iou_matrix(boxes, known).max(1, initial=0) < NMS_IOU
                roster.adopt((log_odds[new], boxes[new]), frame.t_us)
        roster.tracks = [t for t in roster.tracks if t.was_confirmed or t.log_odds >= WORTH_A_LOOK]
        roster.prune(frame.image.shape[1::-1], frame.t_us)
        pending = _Pending(frame, {}, {})
        for track in roster.tracks:
            if track in glimpses and glimpses[track][0] is track.box:
                glimpse = glimpses[track][1]
            else:  # new, or moved to a better box
                glimpse = self._observer.look(grey, colour, track.box)
            glimpse.box = track.box.copy()
            pending.glimpses[track], pending.scores[track] = glimpse, track.score
        return pending

    def _allowing_for_cover(self, track: Track, glimpse: Glimpse) -> float:
        """A poor look is excused if part of the head is still there, and not otherwise."""
        log_odds, before = glimpse.log_odds, self._last_seen.get(track)
        if log_odds <= STILL_A_FACE and track.confirmed and before:
            if not partly_the_same(before, glimpse):
                return min(log_odds, HALF_HIDDEN)
            if log_odds <= HALF_HIDDEN and math.isclose(track.standing, 1):
                glimpse.box = track.box.copy()
                return HALF_HIDDEN + 0.1
        self._last_seen[track] = glimpse
        return log_odds

    def _close_window(self, finished: int) -> list[Result]:
        window, lowest = self._pending, self._settings.min_score
        for track in dict.fromkeys(track for pending in window for track in pending.glimpses):
            frames = [pending for pending in window if track in pending.glimpses]
            # The delay is put to use: a face that is confirmed soon after counts from now.
            score = 0.0
            for pending in reversed(frames):
                score = max(pending.scores[track], min(score, 0.5))
                pending.scores[track] = score
            if score >= lowest:
                boxes = self._observer.steady([pending.glimpses[track] for pending in frames])
                for index, (pending, box) in enumerate(zip(frames, boxes, strict=True)):
                    # A window knows its middle best, and this fades each into the next.
                    weight = min(index, len(frames) - 1 - index) + 0.5
                    pending.sums[track] = pending.sums.get(track, 0) + weight * np.append(box, 1)
        self._pending = window[finished:]
        return [self._result(pending) for pending in window[:finished]]

    def _result(self, pending: _Pending) -> Result:
        faces = [
            self._roster.face(track, sums[:4] / sums[4], pending.scores[track])
            for track, sums in pending.sums.items()
            if pending.scores[track] >= self._settings.min_score
        ]
        picture = pending.frame.image if self._pictures else None
        return Result(pending.frame.t_us, tuple(sorted(faces)), "frames", picture)
