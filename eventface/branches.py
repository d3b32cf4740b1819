"""The event branch and the frame branch, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from eventface.detector import Detector
from eventface.errors import DamagedInputError, EventfaceError
from eventface.events.arrays import Events
from eventface.results import Frame, Result, Statistics
from eventface.settings import Settings
from eventface.sources.damage import DamageLog
from eventface.tracking.identities import Identities

if TYPE_CHECKING:
    from eventface.frames.worker import LiveCropper
    from eventface.sources import Origin

# A frame's face keeps an event track alive only while it clearly shows.
VOUCHING_SCORE = 0.85


class Branches:
    def __init__(
        self, source: Origin, settings: Settings, statistics: Statistics, *, pictures: bool
    ) -> None:
        self.settings, self._statistics = settings, statistics
        held = {"events": source.has_events, "frames": source.has_frames or bool(settings.video)}
        self.names = [name for name in held if held[name] and settings.branch in (name, "both")]
        if not self.names:
            raise EventfaceError(f"{source.name}: it holds no {settings.branch}")
        self.detector = (
            Detector(source.size, settings, pictures=pictures) if "events" in self.names else None
        )
        self.cropper = None
        if "frames" in self.names:  # Imported only now, as OpenCV takes longer than a short replay.
            from eventface.frames.cropper import Cropper

            self.cropper = Cropper(settings, pictures=pictures)
        self.latest_frame: Frame | None = None
        self._live: LiveCropper | None = None
        self._identities = Identities()

    def faults(self) -> list[str]:
        return self.detector.surface.faults() if self.detector else []

    def replay(
        self, packets: Iterable[Events], frames: Iterable[Frame], damage: DamageLog
    ) -> Iterator[Result]:
        """Everything, in time order. The rows do not depend on which thread is the faster."""
        from_events = self._detect_all(_logging(packets, damage))
        if self.cropper is None:
            yield from from_events
            return
        from eventface.frames.worker import crop_all, in_background

        from_frames = crop_all(self.cropper, _logging(frames, damage))
        if self.detector is None:
            yield from from_frames
            return
        from_frames = in_background(from_frames)
        waiting = next(from_frames, None)
        for result in from_events:
            while waiting and waiting.t_us < result.t_us:
                yield self._join(waiting)
                waiting = next(from_frames, None)
            yield self._join(result)
        if waiting:
            yield self._join(waiting)
            yield from map(self._join, from_frames)

    def feed(self, part: Events | Frame, *, may_scan: bool = True) -> Iterator[Result]:
        """Live. Frame results are passed on as they come, and never waited for."""
        if isinstance(part, Events):
            self._statistics.events += part.t_us.size
            return self._with_frames(
                self.detector.feed(part, may_scan=may_scan) if self.detector else ()
            )
        self.latest_frame = part
        if self.cropper:
            from eventface.frames.worker import LiveCropper

            self._live = self._live or LiveCropper(self.cropper)
            self._live.offer(part)
        return self._with_frames(())

    def advance(self, t_us: int) -> Iterator[Result]:
        return self._with_frames(self.detector.advance(t_us) if self.detector else ())

    def flush(self) -> Iterator[Result]:
        if self._live:
            self._live.finish()
        return self._with_frames(self.detector.flush() if self.detector else ())

    @property
    def dropped_frames(self) -> int:
        return self._live.dropped if self._live else 0

    def _detect_all(self, packets: Iterable[Events]) -> Iterator[Result]:
        if self.detector:
            for events in packets:
                self._statistics.events += events.t_us.size
                yield from self.detector.feed(events)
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


def _logging(parts: Iterable, damage: DamageLog) -> Iterator:
    try:
        yield from parts
    except DamagedInputError as error:
        damage.absorb(error)
