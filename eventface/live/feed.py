"""What a live source is."""

import enum
import threading
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from eventface.events.arrays import Events
from eventface.results import Frame
from eventface.sources import Origin


class Signal(enum.Enum):
    INTERRUPTED = enum.auto()
    """The connection was lost, and is being sought again."""
    ENDED = enum.auto()


class Arrival(NamedTuple):
    at: float
    """When it came, or was due, by time.monotonic."""
    part: Events | Frame | Signal


class Feed(Origin, Protocol):
    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        """Blocks between arrivals, and ends soon after `stop` is set."""

    def close(self) -> None: ...
