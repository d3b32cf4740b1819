"""What the pipeline hands each part of a stream to."""

from collections.abc import Iterator

from eventface.detector import Detector
from eventface.events.arrays import Events, Size
from eventface.results import Frame, Result, Statistics
from eventface.settings import Settings


class Branches:
    def __init__(
        self, size: Size, settings: Settings, statistics: Statistics, *, pictures: bool
    ) -> None:
        self.settings, self._statistics = settings, statistics
        self.detector = Detector(size, settings, pictures=pictures)
        self.latest_frame: Frame | None = None

    def feed(self, part: Events | Frame, *, may_scan: bool = True) -> Iterator[Result]:
        if isinstance(part, Frame):
            self.latest_frame = part
        else:
            self._statistics.events += part.t_us.size
            yield from self.detector.feed(part, may_scan=may_scan)

    def advance(self, t_us: int) -> Iterator[Result]:
        yield from self.detector.advance(t_us)

    def flush(self) -> Iterator[Result]:
        yield from self.detector.flush()
