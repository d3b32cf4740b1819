"""Events in, faces out, for people who own the loop. No I/O and no threads."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from eventface.core.errors import EventfaceError
from eventface.core.events import Events, Size, as_events
from eventface.core.results import Result
from eventface.core.settings import Settings
from eventface.detection.detector import SurfaceDetector
from eventface.events.checks import InputChecks
from eventface.pipeline.event_branch import EventBranch
from eventface.pipeline.stages import Pipeline

# The most that one call of `advance` works through: over an hour of the usual windows.
MOST_SILENT_STEPS = 200_000


class Detector:
    """Finds and tracks faces in the events of one sensor, in a loop of your own.

    The results do not depend on how the events are split into packets. It is for one thread.

    Args:
        size: The sensor's width and height in pixels.
        settings: How to detect. Those that are about files and frames have no effect.
        pictures: Whether results carry a picture of the surface.
        events: Whether results carry their window's events.
        finder: Another detector, to run behind the same tracker. The benchmarks use it for peers.

    Example:
        detector = Detector((346, 260))
        for packet in packets:
            for result in detector.update(packet):
                print(result.t_us, result.faces)
    """

    def __init__(
        self,
        size: Size,
        settings: Settings | None = None,
        *,
        pictures: bool = False,
        events: bool = False,
        finder: SurfaceDetector | None = None,
    ) -> None:
        self.settings = settings = settings or Settings()
        size = (int(size[0]), int(size[1]))
        self._branch = EventBranch(size, settings, keep_events=events, detector=finder)
        self._pipeline = Pipeline(size, settings, self._branch, pictures=pictures)
        self.surface = self._branch.surface
        self._checks = InputChecks(size)
        self._untaken: deque[Result] = deque()

    def update(self, events: Events | np.ndarray) -> list[Result]:
        """Take the next packet, and return a result for each window that it closes."""
        return list(self.feed(events))

    def feed(self, events: Events | np.ndarray) -> Iterator[Result]:
        """As `update`, but results that are not taken from it come with those of the next call."""
        events = as_events(events)
        self._checks.check(events)
        return self._deliver(self.process(events))

    def process(self, events: Events) -> Iterator[Result]:
        """For the package's sources, which check their own events and take every result.

        Each window is worked on only when its result is asked for.
        """
        return self._pipeline.run(self._branch.feed(events), to_the_end=False)

    def advance(self, t_us: int) -> list[Result]:
        """Close the windows that end by `t_us`, when the scene is silent and that time has come."""
        open_us, longest_us = self.surface.end_us, MOST_SILENT_STEPS * self.surface.window_us
        if open_us is not None and t_us - open_us > longest_us:
            raise EventfaceError(
                f"cannot advance from {open_us} to {t_us} us: the limit is "
                f"{longest_us / 1e6:.0f} s a call, on the events' own clock"
            )
        results = self._pipeline.run(self._branch.advance(t_us), to_the_end=False)
        return list(self._deliver(results))

    def flush(self) -> list[Result]:
        """End the stream: close the last, partial window."""
        self._checks.finish()
        return list(self._deliver(self._pipeline.run(self._branch.flush())))

    def _deliver(self, results: Iterable[Result]) -> Iterator[Result]:
        self._untaken.extend(results)
        return iter(lambda: self._untaken.popleft() if self._untaken else None, None)
