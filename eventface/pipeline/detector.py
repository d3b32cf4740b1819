"""Events in, faces out, for people who own the loop. No I/O and no threads."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from eventface.core.errors import EventfaceError
from eventface.core.events import Events, Size, as_events
from eventface.core.orient import orient, oriented_size
from eventface.core.results import Result
from eventface.core.settings import Settings
from eventface.detection.detector import CascadeDetector, Finder
from eventface.detection.model import load_model
from eventface.detection.paper import PaperFilters
from eventface.events.checks import InputChecks
from eventface.events.surface import Surface, steps_per_window
from eventface.tracking.tracker import Tracker

PICTURE_PERIOD_US = 20_000
# The most that one call of `advance` works through: over an hour of the usual windows.
MOST_SILENT_STEPS = 200_000
# Lost events count as this many a pixel and second. That wipes the surface in about 50 ms, too
# short for a face to leave.
LOST_ACTIVITY_HZ = 200.0


class Detector:
    """Finds and tracks faces in the events of one sensor of `size` (width, height).

    The results do not depend on how the events are split into packets. With `pictures`, they
    carry a picture of the surface. `finder` puts another detector behind the same tracker.
    """

    def __init__(
        self,
        size: Size,
        settings: Settings | None = None,
        *,
        pictures: bool = False,
        finder: Finder | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        self._sensor_size = (int(size[0]), int(size[1]))
        self._pictures = pictures
        model, upright = load_model(settings.model), oriented_size(self._sensor_size, settings)
        self.surface = Surface(
            upright,
            settings.window_us,
            steps=steps_per_window(settings.window_us),
            keep_counts=isinstance(model.stage3, PaperFilters),
        )
        finder = finder or CascadeDetector(model, upright, settings.min_face)
        self.tracker = Tracker(finder, settings.min_face, settings.min_score)
        self._checks = InputChecks(self._sensor_size)
        self._lost_us = self._lost_until_us = 0
        self._untaken: deque[Result] = deque()

    def update(self, events: Events | np.ndarray) -> list[Result]:
        """Take the next packet, and return a result for each window that it closes."""
        return list(self.feed(events))

    def feed(self, events: Events | np.ndarray) -> Iterator[Result]:
        """As `update`, but results that are not taken from it come with those of the next call."""
        events = as_events(events)
        self._checks.check(events)
        return self._deliver(self.process(events))

    def process(self, events: Events, *, may_scan: bool = True) -> Iterator[Result]:
        """For the package's sources, which check their own events and take every result.

        Each window is worked on only when its result is asked for.
        """
        upright = orient(events, self._sensor_size, self.settings)
        return self._results(self.surface.feed(upright), may_scan)

    def advance(self, t_us: int) -> list[Result]:
        """Close the windows that end by `t_us`, when the scene is silent and that time has come."""
        open_us, longest_us = self.surface.end_us, MOST_SILENT_STEPS * self.surface.window_us
        if open_us is not None and t_us - open_us > longest_us:
            raise EventfaceError(
                f"cannot advance from {open_us} to {t_us} us: the limit is "
                f"{longest_us / 1e6:.0f} s a call, on the events' own clock"
            )
        return list(self._deliver(self._results(self.surface.advance(t_us))))

    def flush(self) -> list[Result]:
        """End the stream: close the last, partial window."""
        self._checks.finish()
        return list(self._deliver(self._results(self.surface.flush())))

    def mark_lost(self, start_us: int, end_us: int) -> None:
        """Events were lost, and a face may have left unseen. Tracks need new proof after that."""
        self._lost_us, self._lost_until_us = self._lost_us + abs(end_us - start_us), end_us

    def _deliver(self, results: Iterable[Result]) -> Iterator[Result]:
        self._untaken.extend(results)
        return iter(lambda: self._untaken.popleft() if self._untaken else None, None)

    def _results(self, ends_us: Iterable[int], may_scan: bool = True) -> Iterator[Result]:
        surface, window_us = self.surface, self.settings.window_us
        for t_us in ends_us:
            self.tracker.step(surface, may_scan=may_scan)
            if self._lost_us and t_us + surface.window_us > self._lost_until_us:
                activity, self._lost_us = LOST_ACTIVITY_HZ * self._lost_us / 1e6, 0
                surface.fade(activity)
                self.tracker.assume_activity(activity)
            if t_us % window_us == 0 and not surface.is_catching_up:
                pictured = self._pictures and t_us % PICTURE_PERIOD_US < window_us
                yield Result(
                    t_us, self.tracker.faces(), picture=surface.picture() if pictured else None
                )
