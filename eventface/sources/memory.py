"""Events that are already in memory, as a source."""

from collections.abc import Iterator

from eventface.events.arrays import Events, Size, select
from eventface.results import Frame
from eventface.sources.file import EVENTS_PER_PACKET


class MemorySource:
    simulated = has_frames = False
    has_events = True

    def __init__(self, name: str, size: Size, events: Events) -> None:
        self.name, self.size, self._events = name, size, events
        self.streams = ["events"]

    def packets(self) -> Iterator[Events]:
        for first in range(0, self._events.t_us.size, 4 * EVENTS_PER_PACKET):
            yield select(self._events, slice(first, first + 4 * EVENTS_PER_PACKET))

    parts = packets

    def frames(self) -> Iterator[Frame]:
        return iter(())

    def fraction_read(self) -> None:
        return None
