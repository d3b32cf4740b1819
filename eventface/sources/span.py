"""The part of a recording from `start_us` to `end_us`, counted from its first event or frame."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from eventface.events.arrays import Events, select
from eventface.results import Frame
from eventface.settings import Settings
from eventface.sources import Source

_NO_END_US = 2**62


class Span:
    def __init__(self, source: Source, settings: Settings) -> None:
        self._source, self._start_us = source, settings.start_us
        self._end_us = _NO_END_US if settings.end_us is None else settings.end_us
        self.name, self.size, self.simulated = source.name, source.size, source.simulated
        self.streams, self.has_frames = source.streams, source.has_frames
        self.has_events = source.has_events

    @cached_property
    def first_us(self) -> int:
        return first_time_us(self._source)

    def fraction_read(self) -> float | None:
        return self._source.fraction_read()

    def packets(self) -> Iterator[Events]:
        return self.within(self._source.packets())

    def parts(self) -> Iterator[Events | Frame]:
        return self.within(self._source.parts())

    def frames(self) -> Iterator[Frame]:
        return self.within(self._source.frames(), frames_only=True)

    def within(
        self, parts: Iterable[Events | Frame], *, frames_only: bool = False
    ) -> Iterator[Any]:
        if (self._start_us, self._end_us) == (0, _NO_END_US):
            yield from parts
            return
        first_us = self.first_us
        for part in parts:
            elapsed_us = part.t_us - first_us
            wanted = (elapsed_us >= self._start_us) & (elapsed_us < self._end_us)
            if isinstance(part, Frame):
                if wanted:
                    yield part
                elif elapsed_us >= self._end_us and frames_only:
                    return
            elif part.t_us.size and part.t_us.min() - first_us >= self._end_us:
                return
            else:
                yield select(part, np.asarray(wanted))


def first_time_us(source: Source) -> int:
    if source.has_events:
        return next((int(events.t_us[0]) for events in source.packets() if events.t_us.size), 0)
    return next((int(frame.t_us) for frame in source.parts()), 0)
