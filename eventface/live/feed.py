"""What a live source is."""

import enum
import threading
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from eventface.events.arrays import Events, Size
from eventface.results import Frame


class Signal(enum.Enum):
    INTERRUPTED = enum.auto()
    """The connection was lost, and is being sought again."""
    ENDED = enum.auto()


class Arrival(NamedTuple):
    at: float
    """When it came, or was due, by time.monotonic."""
    part: Events | Frame | Signal


class Feed(Protocol):
    name: str
    size: Size
    simulated: bool
    streams: list[str]
    has_events: bool
    has_frames: bool

    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        """Blocks between arrivals, and ends soon after `stop` is set."""

    def fraction_read(self) -> float | None: ...

    def close(self) -> None: ...
