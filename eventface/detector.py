"""Events in, faces out, for people who own the loop. No I/O and no threads."""

from collections.abc import Iterator

import numpy as np

from eventface.detection.finder import CascadeFinder, Finder
from eventface.detection.model import load_model
from eventface.detection.paper import PaperFilters
from eventface.events.arrays import Events, Size, as_events
from eventface.events.orient import orient, oriented_size
from eventface.events.surface import Surface
from eventface.results import Result
from eventface.settings import Settings
from eventface.tracking.tracker import Tracker

PICTURE_PERIOD_US = 20_000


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
        keep_counts = isinstance(model.last_stage, PaperFilters)
        self.surface = Surface(upright, settings.window_us, keep_counts=keep_counts)
        finder = finder or CascadeFinder(model, upright, settings.min_face)
        self.tracker = Tracker(finder, settings.min_face, settings.min_score)

    def update(self, events: Events | np.ndarray) -> list[Result]:
        """Take the next packet, and return a result for each window that it closes."""
        return list(self.feed(events))

    def feed(self, events: Events | np.ndarray, *, may_scan: bool = True) -> Iterator[Result]:
        """As `update`, but each window is worked on only when its result is asked for."""
        upright = orient(as_events(events), self._sensor_size, self.settings)
        return (self._result(t_us, may_scan) for t_us in self.surface.feed(upright))

    def advance(self, t_us: int) -> list[Result]:
        """Close the windows that end by `t_us`, when the scene is silent and that time has come."""
        return list(map(self._result, self.surface.advance(t_us)))

    def flush(self) -> list[Result]:
        """End the stream: close the last, partial window."""
        return list(map(self._result, self.surface.flush()))

    def _result(self, t_us: int, may_scan: bool = True) -> Result:
        faces = self.tracker.step(self.surface, t_us, may_scan=may_scan)
        pictured = self._pictures and t_us % PICTURE_PERIOD_US < self.settings.window_us
        return Result(t_us, faces, picture=self.surface.picture() if pictured else None)
