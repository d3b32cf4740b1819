"""The part of a recording from `start_us` to `end_us`, counted from its first event or frame.

Where the clock jumps, the count runs on from where it was.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from eventface.core.clock import Timeline
from eventface.core.events import Events, select
from eventface.core.results import Frame, Part
from eventface.core.settings import Settings
from eventface.sources import Source


class Span:
    def __init__(self, source: Source, settings: Settings) -> None:
        self._source = source
        self._start_us, self._end_us = settings.start_us or -np.inf, settings.end_us or np.inf
        self.name, self.size, self.simulated = source.name, source.size, source.simulated
        self.streams, self.camera, self.damage = source.streams, source.camera, source.damage
        self.has_events, self.has_frames = source.has_events, source.has_frames
        self.sample_kinds, self.metavision_zero_us = source.sample_kinds, source.metavision_zero_us

    @cached_property
    def first_us(self) -> int:
        return first_time_us(self._source)

    def fraction_read(self) -> float | None:
        return self._source.fraction_read()

    def packets(self) -> Iterator[Events]:
        return self.within(self._source.packets())

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Part]:
        return self.within(self._source.parts(sample_kinds), frames_only=not self.has_events)

    def frames(self) -> Iterator[Frame]:
        return self.within(self._source.frames(), frames_only=True)

    def within(self, parts: Iterable[Part], *, frames_only: bool = False) -> Iterator[Any]:
        if (self._start_us, self._end_us) == (-np.inf, np.inf):
            yield from parts
            return
        events, frames = Timeline(), Timeline()
        for part in parts:
            if isinstance(part, Events):
                elapsed_us = events.place_all(part.t_us) - self.first_us
                if elapsed_us.size and elapsed_us.min() >= self._end_us:
                    return
                yield select(part, self._holds(elapsed_us))
            elif isinstance(part, Frame):
                frame_us = frames.place(part.t_us) - self.first_us
                if self._holds(frame_us):
                    yield part
                elif frame_us >= self._end_us and frames_only:
                    return
            else:
                wanted = self._holds(part.rows["t_us"] + events.shift_us - self.first_us)
                yield part._replace(rows=part.rows[wanted])

    def _holds(self, elapsed_us: Any) -> Any:
        return (elapsed_us >= self._start_us) & (elapsed_us < self._end_us)


def first_time_us(source: Source) -> int:
    if source.has_events:
        return next((int(events.t_us[0]) for events in source.packets() if events.t_us.size), 0)
    return next((int(frame.t_us) for frame in source.frames()), 0)
