"""Events that are already in memory, as a source."""

from collections.abc import Iterator, Sequence

from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size, select
from eventface.core.results import Frame
from eventface.formats.file import EVENTS_PER_PACKET


class MemorySource:
    simulated = has_frames = False
    has_events = True
    camera, metavision_zero_us = "", 0
    sample_kinds: tuple[str, ...] = ()

    def __init__(self, name: str, size: Size, events: Events) -> None:
        self.name, self.size, self._events = name, size, events
        self.streams, self.damage = ["events"], DamageLog(name)

    def packets(self) -> Iterator[Events]:
        for first in range(0, self._events.t_us.size, 4 * EVENTS_PER_PACKET):
            yield select(self._events, slice(first, first + 4 * EVENTS_PER_PACKET))

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Events]:
        return self.packets()

    def frames(self) -> Iterator[Frame]:
        return iter(())

    def fraction_read(self) -> None:
        return None
