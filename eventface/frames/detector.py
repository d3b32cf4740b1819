"""Frames in, steady detections out, fewer than L frames later. No I/O and no threads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from eventface.compute.boxes import NMS_IOU, SMALLEST_SHARE, iou
from eventface.compute.embedding import Embedding
from eventface.compute.jit import kernel
from eventface.core.clock import is_jump
from eventface.core.detections import Detection, Detections
from eventface.core.images import Pyramid
from eventface.core.orient import orient_picture
from eventface.core.results import Frame
from eventface.core.settings import Settings
from eventface.formats.tones import eight_bit
from eventface.frames import search
from eventface.frames.backbone import load_backbone
from eventface.frames.method import STRIDE, WINDOW
from eventface.frames.observer import Observation, Observer, partly_the_same

# For each level of the pyramid: it is searched once in so many frames, and on which of them. The
# finest is half of all the work. Odd frames close a window, and have the most frames waiting.
SEARCH_TURNS = ((16, 1), (16, 9), (8, 5), (8, 3), (8, 7))
HURRIED_TURN = (WINDOW, WINDOW - 1)
"""For the level of a missing face. Wherever it returns, that frame is still waiting."""
FRESH_GREY = 1.0
"""The mean change of grey in a box that makes a detection 63% new."""
LOWEST_LOG_ODDS = 1.5
"""For what is not yet a known face. Unlike in events, it does not get clearer by waiting."""
CENTRE_GAIN, SIZE_GAIN = 0.7, 0.35
"""How far a square moves to the box found in it. The rest is mostly the network's noise."""
CLEAR_FRAMES = 6
"""A face that has been clear this often is known, and held while half of it looks as it did."""
PATIENCE_US = 3_000_000
"""How long it is held so, or looked for in every frame where it was."""
THUMBNAIL = (32, 24)
CUT_CORRELATION, CUT_DIFFERENCE = 0.6, 12
"""Across a scene cut, thumbnails correlate less than this, and differ by this many grey levels."""


class DetectedFrame(NamedTuple):
    frame: Frame
    """Upright, and in 8 bits."""
    detections: Detections
    is_cut: bool


@dataclass(eq=False)
class _Tube:
    """The squares, frame after frame, whose response maps are correlated. It has no identity."""

    box: np.ndarray
    seen_us: int
    last_clear: Observation
    """Or its first, if none has been clear."""
    clear_frames: int = 0
    evidence: dict[int, float] = field(default_factory=dict)
    """Its log-odds beyond the birth threshold, summed since each of the recent frames' times."""
    is_proven: bool = False


@dataclass
class _Pending:
    frame: Frame
    before: np.ndarray | None
    """The picture before it, or None at the start of a shot."""
    grey: Pyramid
    thumbnail: np.ndarray
    observations: dict[_Tube, Observation] = field(default_factory=dict)
    sums: dict[_Tube, np.ndarray] = field(default_factory=dict)
    """The weighted boxes from the windows that the frame is in, and last their weight."""


class FrameDetector:
    """It needs nothing from the tracker, so it can work ahead of it on a thread of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        backbone = load_backbone(settings.backbone)
        self._finder = backbone if backbone.calibration else load_backbone()
        self._observer = Observer(self._finder, backbone, settings.response_map)
        self._tubes: list[_Tube] = []
        self._pending: list[_Pending] = []
        self._previous: _Pending | None = None
        self._turn = 0
        self._missing: set[_Tube] = set()

    def update(self, frame: Frame) -> list[DetectedFrame]:
        frame = Frame(int(frame.t_us), orient_picture(eight_bit(frame.image), self._settings))
        image = frame.image
        grey = Pyramid(image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        thumbnail = grey.thumbnail(THUMBNAIL)
        done = self.flush() if self._is_cut(frame, thumbnail) else []
        now = _Pending(
            frame, self._previous.frame.image if self._previous else None, grey, thumbnail
        )
        now.observations = self._observe(frame, grey)
        for tube in now.observations:
            if not tube.evidence:
                self._look_back(tube)
        self._pending.append(now)
        self._look_ahead()
        self._previous = now
        return done + (self._close_window(STRIDE) if len(self._pending) == WINDOW else [])

    def flush(self) -> list[DetectedFrame]:
        """End the shot: give out the frames that are waiting, and start afresh."""
        if self._previous and self._previous.before is None:
            self._judge_alone(self._previous)
        done = self._close_window(len(self._pending))
        self._tubes, self._previous, self._turn, self._missing = [], None, 0, set()
        return done

    def warm_up(self) -> None:
        """Load or compile every kernel, which would otherwise hold the GIL in a live run."""
        image = np.zeros((128, 128), np.uint8)
        self.update(Frame(0, image))
        self.flush()
        pyramid, box = Pyramid(image), np.array([40.0, 40, 30, 40])
        self._observer.steady([self._observer.observe(pyramid, pyramid, box) for _ in range(2)])
        iou(box, _towards(box, box))

    def _is_cut(self, frame: Frame, thumbnail: np.ndarray) -> bool:
        if self._previous is None:
            return False
        before, earlier = self._previous.frame, self._previous.thumbnail
        if frame.image.shape != before.image.shape or is_jump(frame.t_us - before.t_us):
            return True
        if cv2.norm(thumbnail, earlier, cv2.NORM_L1) < CUT_DIFFERENCE * thumbnail.size:
            return False
        return cv2.matchTemplate(thumbnail, earlier, cv2.TM_CCOEFF_NORMED).item() < CUT_CORRELATION

    def _observe(self, frame: Frame, grey: Pyramid) -> dict[_Tube, Observation]:
        """Look again where faces were, search for others, and keep one tube on each."""
        colour, tracker, t_us = Pyramid(frame.image), self._settings.tracker, frame.t_us

        seen = {tube: self._extend(tube, grey, colour, t_us) for tube in self._tubes}
        known = [tube.box for tube in seen if self._is_clear(seen[tube])]
        for found in self._search(frame, grey, colour, known):
            seen[_Tube(found.box, t_us, found, int(self._is_clear(found)))] = found
        self._tubes = []
        for tube in sorted(seen, key=lambda tube: -seen[tube].log_odds):
            is_known = tube.clear_frames >= CLEAR_FRAMES
            is_hit = seen[tube].log_odds >= (
                tracker.keep_threshold if is_known else LOWEST_LOG_ODDS
            )
            is_awaited = is_known and t_us - tube.seen_us < PATIENCE_US
            is_large = tube.box[3] >= SMALLEST_SHARE * self._settings.min_face
            rival = next((kept for kept in self._tubes if iou(kept.box, tube.box) > NMS_IOU), None)
            if is_known and (rival.clear_frames >= CLEAR_FRAMES if rival else not is_hit):
                self._missing.add(tube)
            else:
                self._missing.discard(tube)
            if rival:
                rival.clear_frames = max(rival.clear_frames, tube.clear_frames)
            elif is_large and (is_hit or is_awaited):
                self._tubes.append(tube)
        self._missing = {tube for tube in self._missing if t_us - tube.seen_us < tracker.lost_us}
        return {tube: seen[tube] for tube in self._tubes}

    def _extend(self, tube: _Tube, grey: Pyramid, colour: Pyramid, t_us: int) -> Observation:
        tracker, seen = self._settings.tracker, self._observer.observe(grey, colour, tube.box)
        if seen.log_odds > tracker.keep_threshold:
            seen.box = _towards(tube.box, seen.box)
            tube.box, tube.seen_us = seen.box, t_us
            if self._is_clear(seen):
                tube.last_clear, tube.clear_frames = seen, tube.clear_frames + 1
        elif (
            tube.clear_frames >= CLEAR_FRAMES
            and t_us - tube.seen_us < PATIENCE_US
            and partly_the_same(tube.last_clear, seen)
        ):
            seen.log_odds, seen.box = max(LOWEST_LOG_ODDS, tracker.keep_threshold), tube.box
        return seen

    def _search(
        self, frame: Frame, grey: Pyramid, colour: Pyramid, known: list[np.ndarray]
    ) -> Iterator[Observation]:
        """What may be other faces, on the levels whose turn it is."""
        turn, self._turn = self._turn, self._turn + 1
        for number, level in enumerate(search.levels(frame.image.shape, self._settings.min_face)):
            period, phase = SEARCH_TURNS[min(number, len(SEARCH_TURNS) - 1)]
            if any(level.suits(tube.box[3]) for tube in self._missing):
                period, phase = HURRIED_TURN
            if self._previous is None or turn % period == phase:
                for box in search.search(self._finder, grey, level):
                    if all(iou(box, other) < NMS_IOU for other in known):
                        yield (seen := self._observer.discover(grey, colour, box))
                        if self._is_clear(seen):
                            known.append(seen.box)

    def _look_back(self, tube: _Tube) -> None:
        """A face that a search has found was likely there in the frames that wait."""
        seen = tube.last_clear
        for pending in reversed(self._pending):
            if not self._is_clear(seen):
                return
            seen = self._observer.discover(pending.grey, Pyramid(pending.frame.image), seen.box)
            rivals = {
                t: o for t, o in pending.observations.items() if iou(o.box, seen.box) > NMS_IOU
            }
            if seen.log_odds < max([LOWEST_LOG_ODDS, *(o.log_odds for o in rivals.values())]):
                return
            for rival in rivals:
                del pending.observations[rival]
            pending.observations[tube], seen.novelty = seen, _novelty(pending, seen.box)

    def _look_ahead(self) -> None:
        """The wait is put to use: a face that is proven now is sure in the frames that wait."""
        tracker, now = self._settings.tracker, self._pending[-1]
        t_us = now.frame.t_us
        gap_us = abs(t_us - self._previous.frame.t_us) if self._previous else 0
        weight = -math.expm1(-gap_us / tracker.fresh_us)
        for tube, seen in now.observations.items():
            if tube.is_proven:
                continue
            seen.novelty = _novelty(now, seen.box)
            # A window-limited CUSUM: with no limit, lasting clutter would add up to a face.
            ratio = self._margin(seen)
            tube.evidence = {
                since_us: total + weight * seen.novelty * ratio
                for since_us, total in tube.evidence.items()
                if abs(t_us - since_us) < tracker.recent_us
            } | {t_us: ratio}
            if max(tube.evidence.values()) > tracker.confirming_evidence:
                first = next(p.observations[tube] for p in self._pending if tube in p.observations)
                first.is_proven = tube.is_proven = True

    def _judge_alone(self, photo: _Pending) -> None:
        """No more evidence will come for a shot of one picture, so a likely face is taken."""
        for seen in photo.observations.values():
            seen.is_proven = self._is_clear(seen)

    def _is_clear(self, seen: Observation) -> bool:
        return self._margin(seen) > 0

    def _margin(self, seen: Observation) -> float:
        """How far it speaks for a new track."""
        tracker = self._settings.tracker
        return seen.log_odds - tracker.birth_threshold_for(seen.box[3], seen.colour.size)

    def _close_window(self, finished: int) -> list[DetectedFrame]:
        window, lowest = self._pending, self._settings.tracker.keep_threshold
        for tube in dict.fromkeys(tube for pending in window for tube in pending.observations):
            frames = [p for p in window if tube in p.observations]
            frames = [p for p in frames if p.observations[tube].log_odds >= lowest]
            if tube.clear_frames and frames:
                boxes = self._observer.steady([pending.observations[tube] for pending in frames])
                for index, (pending, box) in enumerate(zip(frames, boxes, strict=True)):
                    # A window knows its middle best, and this fades each into the next.
                    weight = min(index, len(frames) - 1 - index) + 0.5
                    pending.sums[tube] = pending.sums.get(tube, 0) + weight * np.append(box, 1)
        self._pending = window[finished:]
        return [_detected(pending, self._finder.embedding) for pending in window[:finished]]


@kernel
def _towards(box: np.ndarray, found: np.ndarray) -> np.ndarray:
    moved = box.copy()
    for axis in range(2):
        growth = found[2 + axis] - box[2 + axis]
        moved[axis] += (found[axis] - box[axis] + growth / 2) * CENTRE_GAIN - growth * SIZE_GAIN / 2
        moved[2 + axis] += growth * SIZE_GAIN
    return moved


def _novelty(pending: _Pending, box: np.ndarray) -> float:
    """A repeated frame is no new evidence."""
    if pending.before is None:
        return 1.0
    left, top, right, bottom = np.r_[box[:2], box[:2] + box[2:]].clip(0).astype(int)
    old, new = (image[top:bottom, left:right] for image in (pending.before, pending.frame.image))
    return -math.expm1(-cv2.norm(old, new, cv2.NORM_L1) / new.size / FRESH_GREY) if new.size else 0


def _detected(pending: _Pending, embed: Embedding | None) -> DetectedFrame:
    found = []
    for tube, seen in pending.observations.items():
        sums = pending.sums.get(tube)
        box = seen.box if sums is None else sums[:4] / sums[4]
        appearance = embed(seen.hidden_maps) if embed else None
        evidence = seen.log_odds, appearance, seen.novelty, seen.is_proven
        found.append(Detection("frames", tuple(box.tolist()), *evidence))
    return DetectedFrame(pending.frame, Detections("frames", found), pending.before is None)
