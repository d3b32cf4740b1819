"""Events cut into windows, and the detectors that read their surface."""

from collections.abc import Iterable, Iterator
from time import perf_counter

from eventface.core.events import Events, Size, join
from eventface.core.orient import orient, oriented_size
from eventface.core.settings import Settings
from eventface.detection.detector import CascadeDetector, SurfaceDetector
from eventface.detection.follower import Follower
from eventface.detection.model import load_model
from eventface.detection.paper import PaperFilters
from eventface.events.surface import Surface, steps_per_window
from eventface.pipeline.window import Window

# Lost events count as this many a pixel and second. That wipes the surface in about 50 ms, too
# short for a face to leave.
LOST_ACTIVITY_HZ = 200.0


class EventBranch:
    """A window's surface is gone when the next window is asked for."""

    def __init__(
        self,
        size: Size,
        settings: Settings,
        *,
        keep_events: bool = False,
        detector: SurfaceDetector | None = None,
    ) -> None:
        self._size, self._settings = size, settings
        model, upright = load_model(settings.model), oriented_size(size, settings)
        self.surface = Surface(
            upright,
            settings.window_us,
            steps=steps_per_window(settings.window_us),
            keep_counts=isinstance(model.stage3, PaperFilters),
            keep_events=keep_events,
        )
        self.follower = Follower()
        self.detector = detector or CascadeDetector(model, upright, settings.min_face)
        self._clock_starts = 1
        self._lost_us = self._lost_until_us = 0
        self._lost_events = 0.0

    def feed(self, events: Events, *, may_scan: bool = True) -> Iterator[Window]:
        """The windows that a later event closes."""
        upright = orient(events, self._size, self._settings)
        return self._windows(self.surface.feed(upright), may_scan)

    def advance(self, t_us: int) -> Iterator[Window]:
        """The windows that a clock closes."""
        return self._windows(self.surface.advance(t_us))

    def flush(self) -> Iterator[Window]:
        """The window that the end of the stream closes."""
        return self._windows(self.surface.flush())

    def mark_lost(self, start_us: int, end_us: int) -> None:
        """Events were lost, and a face may have left unseen. Tracks need new proof after that."""
        self._lost_us, self._lost_until_us = self._lost_us + abs(end_us - start_us), end_us

    def _windows(self, ends_us: Iterable[int], may_scan: bool = True) -> Iterator[Window]:
        surface, began = self.surface, perf_counter()
        for t_us in ends_us:
            window = Window(t_us, may_scan=may_scan, last_event_us=surface.last_event_us)
            window.is_reported = t_us % self._settings.window_us == 0 and not surface.is_catching_up
            window.starts_afresh = self._clock_starts != surface.clock_starts
            self._clock_starts = surface.clock_starts
            if window.is_reported and surface.kept_events is not None:
                window.events = join(surface.kept_events)
                surface.kept_events.clear()
            window.lost_events, self._lost_events = self._lost_events, 0.0
            window.surface_s = perf_counter() - began
            yield window
            if self._lost_us and t_us + surface.window_us > self._lost_until_us:
                self._lost_events, self._lost_us = LOST_ACTIVITY_HZ * self._lost_us / 1e6, 0
                surface.fade(self._lost_events)
            began = perf_counter()
