"""What a live source is."""

import enum
import threading
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from eventface.core.results import Part
from eventface.sources import Origin

FIRST_WAIT_S = 10.0
"""A run with an end waits at least this long for its source to begin."""


class Signal(enum.Enum):
    INTERRUPTED = enum.auto()
    """The connection was lost, and is being sought again."""
    ENDED = enum.auto()


class Gap(NamedTuple):
    """The events between these times were lost."""

    start_us: int
    end_us: int


class Arrival(NamedTuple):
    at: float
    """When it came, or was due, by time.monotonic."""
    part: Part | Gap | Signal


class Feed(Origin, Protocol):
    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        """Blocks between arrivals, and ends soon after `stop` is set."""

    def close(self) -> None: ...
