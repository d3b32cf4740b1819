"""The event branch and the frame branch, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from eventface.core.clock import Timeline
from eventface.core.errors import EventfaceError
from eventface.core.events import Events
from eventface.core.orient import on_sensor
from eventface.core.results import Frame, Result, Statistics
from eventface.core.settings import Settings
from eventface.pipeline.detector import Detector
from eventface.tracking.identities import Identities

if TYPE_CHECKING:
    from eventface.pipeline.worker import LiveCropper
    from eventface.sources import Origin

# A frame's face keeps an event track alive only while it clearly shows.
VOUCHING_SCORE = 0.85
# The branches meet a jump of the clock within this long of each other, and a window.
JUMP_SLACK_US = 100_000


class Branches:
    def __init__(
        self, source: Origin, settings: Settings, statistics: Statistics, *, pictures: bool
    ) -> None:
        self.settings, self._statistics, self._source = settings, statistics, source
        held = {"events": source.has_events, "frames": source.has_frames or bool(settings.video)}
        self.names = [name for name in held if held[name] and settings.branch in (name, "both")]
        if not self.names:
            raise EventfaceError(f"{source.name}: it holds no {settings.branch}")
        self.detector = (
            Detector(source.size, settings, pictures=pictures) if "events" in self.names else None
        )
        self.cropper = None
        if "frames" in self.names:  # Imported only now, as OpenCV takes longer than a short replay.
            from eventface.pipeline.cropper import Cropper

            self.cropper = Cropper(settings, pictures=pictures)
        self.latest_frame: Frame | None = None
        self._live: LiveCropper | None = None
        self._identities = Identities()

    def faults(self) -> list[str]:
        return self.detector.surface.faults() if self.detector else []

    def replay(self, packets: Iterable[Events], frames: Iterable[Frame]) -> Iterator[Result]:
        """Everything, in time order. The rows do not depend on which thread is the faster."""
        from_events = self._detect_all(packets)
        if self.cropper is None:
            return from_events
        from eventface.pipeline.worker import crop_all, in_background

        from_frames = crop_all(self.cropper, (on_sensor(f, self._source.size) for f in frames))
        if self.detector is None:
            return from_frames
        slack_us = JUMP_SLACK_US + self.settings.window_us
        return map(self._join, _in_time_order(from_events, in_background(from_frames), slack_us))

    def feed(self, part: Events | Frame, *, may_scan: bool = True) -> Iterator[Result]:
        """Live. Frame results are passed on as they come, and never waited for."""
        if isinstance(part, Events):
            self._statistics.events += part.t_us.size
            return self._with_frames(
                self.detector.process(part, may_scan=may_scan) if self.detector else ()
            )
        self.latest_frame = part = on_sensor(part, self._source.size)
        if self.cropper:
            from eventface.pipeline.worker import LiveCropper

            self._live = self._live or LiveCropper(self.cropper, self._source.damage)
            self._live.offer(part)
        return self._with_frames(())

    def advance(self, t_us: int) -> Iterator[Result]:
        return self._with_frames(self.detector.advance(t_us) if self.detector else ())

    def mark_lost(self, start_us: int, end_us: int) -> None:
        if self.detector:
            self.detector.mark_lost(start_us, end_us)

    def flush(self) -> Iterator[Result]:
        if self._live:
            self._live.finish()
        yield from self._with_frames(self.detector.flush() if self.detector else ())
        self._identities.forget()

    @property
    def dropped_frames(self) -> int:
        return self._live.dropped if self._live else 0

    def _detect_all(self, packets: Iterable[Events]) -> Iterator[Result]:
        if self.detector:
            for events in packets:
                self._statistics.events += events.t_us.size
                yield from self.detector.process(events)
            yield from self.detector.flush()

    def _with_frames(self, from_events: Iterable[Result]) -> Iterator[Result]:
        yield from map(self._join, from_events)
        if self._live:
            yield from map(self._join, self._live.ready())

    def _join(self, result: Result) -> Result:
        if not (self.detector and self.cropper):
            return result
        if result.branch == "frames":
            for face in result.faces:
                if face.score >= VOUCHING_SCORE:
                    self.detector.tracker.vouch(face.box)
        return self._identities.rename(result)


def _in_time_order(
    from_events: Iterable[Result], from_frames: Iterator[Result], slack_us: int
) -> Iterator[Result]:
    """A branch whose clock has jumped waits for the other's to do so, for up to `slack_us`."""
    events, frames = Timeline(), Timeline()
    waiting = next(from_frames, None)
    for result in from_events:
        events.place(result.t_us)
        while waiting:
            frames.place(waiting.t_us)
            if abs(frames.shift_us - events.shift_us) <= slack_us:
                frames.shift_us = events.shift_us
            wait_us = slack_us * np.sign(abs(frames.shift_us) - abs(events.shift_us))
            if waiting.t_us + frames.shift_us + wait_us >= result.t_us + events.shift_us:
                break
            yield waiting
            waiting = next(from_frames, None)
        yield result
    if waiting:
        yield waiting
        yield from from_frames
