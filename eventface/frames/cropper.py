"""Frames in, steady boxes out, fewer than L frames later. No I/O and no threads."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from eventface.events.orient import orient_picture
from eventface.events.surface import is_jump
from eventface.frames import search
from eventface.frames.backbone import load_backbone
from eventface.frames.glimpse import Glimpse, Observer
from eventface.frames.method import STRIDE, WINDOW
from eventface.results import Frame, Result
from eventface.settings import Settings
from eventface.tracking.roster import WORTH_TRACKING, Roster
from eventface.tracking.track import Track

# The finest level of the pyramid, half of all the work, is searched once in this many frames.
SEARCH_PERIOD = 8
FACES_PER_LEVEL = 16
# Thumbnails that correlate less than this, and differ by this many grey levels, are across a cut.
THUMBNAIL, CUT_CORRELATION, CUT_DIFFERENCE = (32, 24), 0.6, 12


@dataclass
class _Pending:
    frame: Frame
    glimpses: dict[Track, Glimpse]
    scores: dict[Track, float]
    boxes: dict[Track, list[np.ndarray]] = field(default_factory=dict)
    """One from each window that the frame is in."""


class Cropper:
    def __init__(self, settings: Settings | None = None, *, pictures: bool = False) -> None:
        self._settings, self._pictures = settings or Settings(), pictures
        backbone = load_backbone(self._settings.backbone)
        self._finder = backbone if backbone.metadata.finds_faces else load_backbone()
        self._observer = Observer(self._finder, backbone, self._settings.response_map)
        self._roster = Roster(self._settings.min_face)
        self._pending: list[_Pending] = []
        self._previous: tuple[Frame, np.ndarray] | None = None
        self._shot_length = 0

    def update(self, frame: Frame) -> list[Result]:
        frame = Frame(int(frame.t_us), orient_picture(eight_bit(frame.image), self._settings))
        image = frame.image
        grey = search.Pyramid(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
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

    def _is_cut(self, frame: Frame, thumbnail: np.ndarray) -> bool:
        if self._previous is None:
            return False
        before, earlier = self._previous
        if frame.image.shape != before.image.shape or is_jump(frame.t_us - before.t_us):
            return True
        if cv2.norm(thumbnail, earlier, cv2.NORM_L1) < CUT_DIFFERENCE * thumbnail.size:
            return False
        return cv2.matchTemplate(thumbnail, earlier, cv2.TM_CCOEFF_NORMED).item() < CUT_CORRELATION

    def _track(self, frame: Frame, grey: search.Pyramid) -> _Pending:
        roster, colour, glimpses = self._roster, search.Pyramid(frame.image), {}
        for track in roster.tracks:
            glimpse = self._observer.look(grey, colour, track.box)
            track.feel(1.0, 0)  # Every frame is news, unlike an event surface at rest.
            track.observe(glimpse.log_odds, glimpse.box, frame.t_us)
            glimpses[track] = track.box, glimpse
        for number, level in enumerate(search.levels(frame.image.shape, self._settings.min_face)):
            turn = SEARCH_PERIOD // 2 if number == 1 else 2 * min(number, 1) + 4 * (number % 2)
            if not self._shot_length or self._shot_length % SEARCH_PERIOD == turn:
                found = search.search(self._finder, grey, level, WORTH_TRACKING, FACES_PER_LEVEL)
                roster.adopt(found, frame.t_us)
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
                for pending, box in zip(frames, boxes, strict=True):
                    pending.boxes.setdefault(track, []).append(box)
        self._pending = window[finished:]
        return [self._result(pending) for pending in window[:finished]]

    def _result(self, pending: _Pending) -> Result:
        faces = [
            self._roster.face(track, (boxes[0] + boxes[-1]) / 2, pending.scores[track])
            for track, boxes in pending.boxes.items()
            if pending.scores[track] >= self._settings.min_score
        ]
        picture = pending.frame.image if self._pictures else None
        return Result(pending.frame.t_us, tuple(sorted(faces)), "frames", picture)


def eight_bit(image: np.ndarray) -> np.ndarray:
    """A 16-bit frame is stretched to its brightest pixel, as sensors fill only some of the bits."""
    if image.dtype == np.uint8:
        return image
    return cv2.convertScaleAbs(image, alpha=255 / max(int(image.max()), 255))
