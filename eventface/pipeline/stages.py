"""The pipeline, which replay and live share: windows, detect, track, attributes, delay, results."""

import math
from collections.abc import Iterable, Iterator
from time import perf_counter

from eventface.core.clock import is_jump
from eventface.core.detections import Box
from eventface.core.events import Size
from eventface.core.orient import oriented_size
from eventface.core.results import Face, Result, Timing
from eventface.core.settings import Settings
from eventface.detection.detector import together
from eventface.pipeline.delay import Delay
from eventface.pipeline.event_branch import EventBranch
from eventface.pipeline.window import Sighting, Window
from eventface.tracking.path import PATH_US
from eventface.tracking.track import TENTATIVE
from eventface.tracking.tracker import Tracker

PICTURE_PERIOD_US = 20_000
# Live, a frame may run this far ahead of the last window while the events are still there.
FRAME_LEAD_US = 250_000


class Pipeline:
    def __init__(
        self, size: Size, settings: Settings, events: EventBranch | None, *, pictures: bool = False
    ) -> None:
        self._settings, self._events, self._pictures = settings, events, pictures
        self._tracker = Tracker(oriented_size(size, settings), settings.tracker)
        self._delay = Delay(settings.delay_us)
        self._watched_us = range(0)
        """The times for which the events tell whether a face has moved."""

    def run(self, windows: Iterable[Window], *, to_the_end: bool = True) -> Iterator[Result]:
        """Each window is worked on only when a result is asked for."""
        for window in windows:
            if window.frame is None:
                self._detect_and_track_events(window)
            else:
                self._track_frame(window)
            if window.is_reported:
                self._add_attributes(window)
                yield from map(self._result, self._delay.hold(window))
        if to_the_end:
            yield from map(self._result, self._delay.release())

    def start_afresh(self) -> None:
        self._tracker.reset()
        self._watched_us = range(0)

    def _detect_and_track_events(self, window: Window) -> None:
        tracker, branch, t_us, began = self._tracker, self._events, window.t_us, perf_counter()
        assert branch is not None
        surface, follower, detector = branch.surface, branch.follower, branch.detector
        if window.starts_afresh and self._watched_us:  # Or the frames have met that break already.
            self.start_afresh()
        activity = [surface.activity_in(*t.box) + window.lost_events for t in tracker.tracks]
        tracker.predict(t_us, surface.window_us, activity)
        if tracker.tracks:
            tracker.update(follower.follow(surface, tracker.tracks), t_us)
        detections = detector.verify(surface, tracker.tracks)
        verified = perf_counter()
        if window.may_scan:
            detections = together(detections, detector.scan(surface, tracker.tracks))
        window.scan_s = perf_counter() - verified
        tracker.update(detections, t_us)
        if tracker.tracks:
            tracker.review()
            follower.learn(surface, tracker.tracks)
        window.follow_s = perf_counter() - began - window.scan_s
        self._watched_us = range(t_us - PATH_US, t_us + FRAME_LEAD_US)

    def _track_frame(self, window: Window) -> None:
        """While there are events, they say when a face has left, as a frame may just be dark."""
        assert window.detections is not None and window.frame is not None
        tracker, detections, t_us = self._tracker, window.detections, window.t_us
        if t_us not in self._watched_us:
            if window.starts_afresh or is_jump(t_us - tracker.t_us):
                self.start_afresh()
            tracker.size = (window.frame.image.shape[1], window.frame.image.shape[0])
            tracker.predict(t_us, max(t_us - tracker.t_us, 1), [math.inf] * len(tracker.tracks))
            detections = detections._replace(sought=tuple(tracker.tracks))
        tracker.update(detections, t_us)
        tracker.review()

    def _add_attributes(self, window: Window) -> None:
        window.sightings = [
            Sighting(track, track.motion.box_at(window.t_us), track.score, track.state is TENTATIVE)
            for track in self._tracker.tracks
        ]
        if self._pictures and window.frame:
            window.picture = window.frame.image
        elif self._pictures and window.t_us % PICTURE_PERIOD_US < self._settings.window_us:
            window.picture = self._events.surface.picture() if self._events else None

    def _result(self, window: Window) -> Result:
        faces = [
            _face(self._tracker.identify(track), box, score)
            for track, box, score, _ in window.sightings
            if score >= self._settings.min_score
        ]
        faces.sort()
        timing = Timing(window.last_event_us, window.surface_s, window.follow_s, window.scan_s)
        return Result(
            window.t_us, tuple(faces), window.branch, window.picture, window.events, timing
        )


def _face(track_id: int, box: Box, score: float) -> Face:
    """To a tenth of a pixel. `round` with decimals would take several times as long."""
    x, y, w, h = box
    tenths = round(x * 10) / 10, round(y * 10) / 10, round(w * 10) / 10, round(h * 10) / 10
    return Face(track_id, *tenths, round(score * 1000) / 1000)
