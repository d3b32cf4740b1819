"""Where a tracked face is, was and will be, from three kinds of measurement of one state."""

import math

from eventface.core.detections import Box, Detection, TrackState
from eventface.core.settings import TrackerSettings
from eventface.tracking.kalman import BoxFilter
from eventface.tracking.path import Path


class Motion:
    def __init__(self, first: Detection, t_us: int, settings: TrackerSettings) -> None:
        self._settings, self.t_us = settings, t_us
        self.filter = BoxFilter(first.box, self._variance(first), settings)
        self.unfollowed_events = self._unfollowed_s = 0.0
        self._liveliness, self._has_events = 1.0, False
        self._path = Path()
        # How far the events put the box from where the frames do, and when the frames last did.
        self._bias: Box | None = None
        self._framed_us = t_us

    @property
    def event_box(self) -> Box:
        """Where the event branch expects it."""
        return _sum(self.filter.box, self._bias, 1) if self._bias else self.filter.box

    @property
    def is_placed_by_frames(self) -> bool:
        """Whether a frame has found it of late, in a stream that has events too."""
        return bool(self._bias) and self.t_us - self._framed_us < self._settings.recent_us

    def box_at(self, t_us: int) -> Box:
        """For a row. One that comes late lies on the path of those that have been given out."""
        (x, y), w, h = self._centre_at(t_us, corrected=False), self.filter.w, self.filter.h
        return x - w / 2, y - h / 2, w, h

    def predict(
        self, t_us: int, elapsed_us: int, events_per_pixel: float, state: TrackState
    ) -> None:
        """A face in view cannot move without making events, so the filter's time runs with them."""
        settings, kalman, seconds = self._settings, self.filter, elapsed_us / 1e6
        self._path.add(self.t_us, kalman.x, kalman.y)
        self.t_us, self._has_events = t_us, math.isfinite(events_per_pixel)
        at_this_rate = max(events_per_pixel, 0) * settings.recent_us / max(elapsed_us, 1)
        self._liveliness = 1 - math.exp(-at_this_rate / settings.leaving_events)
        moving_s = seconds if state is TrackState.OCCLUDED else seconds * self._liveliness
        if state is TrackState.LOST:  # With nothing to be behind, it is sought near where it was.
            kalman.predict(moving_s, seconds, math.exp(-elapsed_us / settings.recent_us))
        else:
            kalman.predict(moving_s, moving_s, math.exp(-elapsed_us / settings.lost_us))
        self.unfollowed_events = max(self.unfollowed_events + events_per_pixel, 0)
        self._unfollowed_s += moving_s
        if self._bias:  # Or events that have lost the face would never come back to it.
            self._bias = _sum(self._bias, self._bias, math.expm1(-elapsed_us / settings.recent_us))

    def distance(self, box: Box, t_us: int, state: TrackState) -> float:
        is_lost = state is TrackState.LOST
        return self.filter.distance(*self._offset(box, t_us), box[3], may_have_stayed=is_lost)

    def unbiased(self, detection: Detection) -> Box:
        if self._bias and detection.kind != "frames":
            return _sum(detection.box, self._bias, -1)
        return detection.box

    def follow(self, detection: Detection) -> None:
        """Take in the KCF's measurement."""
        drift = self._settings.kcf_drift**2 * self._unfollowed_s
        offset = self._offset(self.unbiased(detection), self.t_us)
        self.filter.update_shift(*offset, self._variance(detection), drift)
        self.mark_followed()

    def mark_followed(self) -> None:
        self.unfollowed_events = self._unfollowed_s = 0.0

    def locate(self, detection: Detection, t_us: int, trust: float) -> None:
        """The two branches' networks disagree about a box, and would pull it to and fro.

        So while frames place it, an event detection only says how far off the events are.
        """
        kalman, box, before = self.filter, self.unbiased(detection), self.filter.box
        is_frame = detection.kind == "frames"
        if self._bias and not is_frame and self.is_placed_by_frames:
            self._bias = _sum(self._bias, _sum(box, before, -1), trust)
            return
        x, y = kalman.x, kalman.y
        kalman.update_box(*self._offset(box, t_us), *box[2:], self._variance(detection), trust)
        if t_us < self.t_us:
            self._path.shift(kalman.x - x, kalman.y - y)
        if is_frame and self._has_events:
            self._bias = _sum(self._bias or (0, 0, 0, 0), _sum(kalman.box, before, -1), -1)
            self._framed_us = t_us

    def coast(self, unseen_us: int) -> None:
        """Go on from the last hit at the mean speed before it, which no occluder has spoilt."""
        kalman, span_us, hit_us = self.filter, self._settings.recent_us, self.t_us - unseen_us
        (x0, y0), (x1, y1) = self._centre_at(hit_us - span_us), self._centre_at(hit_us)
        kalman.vx, kalman.vy = (x1 - x0) / span_us * 1e6, (y1 - y0) / span_us * 1e6
        kalman.x, kalman.y = x1 + kalman.vx * unseen_us / 1e6, y1 + kalman.vy * unseen_us / 1e6

    def _centre_at(self, t_us: int, *, corrected: bool = True) -> tuple[float, float]:
        kalman = self.filter
        if t_us < self.t_us:
            return self._path.at(t_us, (self.t_us, kalman.x, kalman.y), corrected=corrected)
        seconds = (t_us - self.t_us) / 1e6 * self._liveliness
        return kalman.x + kalman.vx * seconds, kalman.y + kalman.vy * seconds

    def _offset(self, box: Box, t_us: int) -> tuple[float, float]:
        (left, top, w, h), (x, y) = box, self._centre_at(t_us)
        return left + w / 2 - x, top + h / 2 - y

    def _variance(self, detection: Detection) -> float:
        settings = self._settings
        return (settings.frame_noise if detection.kind == "frames" else settings.event_noise) ** 2


def _sum(first: Box, second: Box, factor: float) -> Box:
    x, y, w, h = (a + factor * b for a, b in zip(first, second, strict=True))
    return x, y, w, h
