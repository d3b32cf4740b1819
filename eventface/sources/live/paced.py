"""A recording played as a camera would send it."""

import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from eventface.core.clock import Timeline, is_jump
from eventface.core.events import Events, select
from eventface.core.results import Frame, Part, Samples
from eventface.sources import Source
from eventface.sources.live.feed import Arrival

PACKET_US = 1_000
# Each repeat starts on a multiple of this, so that the usual windows fall as they did before.
_LOOP_GRID_US = 20_000


class PacedFeed:
    def __init__(
        self,
        source: Source,
        speed: float = 1.0,
        *,
        loop: bool = False,
        frames: bool = True,
        sample_kinds: Sequence[str] = (),
    ) -> None:
        self._source, self._speed, self._loop = source, speed, loop
        self.name, self.size, self.simulated = source.name, source.size, source.simulated
        self.streams, self.has_frames = source.streams, source.has_frames and frames
        self.has_events, self.camera, self.damage = source.has_events, source.camera, source.damage
        self.sample_kinds = tuple(sample_kinds)
        self.metavision_zero_us = source.metavision_zero_us
        self.origin = (0.0, 0)
        """A time by time.monotonic, and the stream's time then."""

    def due(self, t_us: int) -> float:
        return self.origin[0] + (t_us - self.origin[1]) / 1e6 / self._speed

    def fraction_read(self) -> float | None:
        return None if self._loop else self._source.fraction_read()

    def close(self) -> None:
        """A file is open only while it is being read."""

    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        timeline, last_us = Timeline(), None
        for t_us, part in self._pieces():
            shift_us = timeline.shift_us
            if isinstance(part, Events):
                timeline.place(t_us)
            if last_us is None or is_jump(t_us - last_us) or timeline.shift_us != shift_us:
                self.origin = (time.monotonic(), t_us)
            last_us, due = t_us, self.due(t_us)
            if stop.is_set() or ((wait := due - time.monotonic()) > 0 and stop.wait(wait)):
                return
            yield Arrival(due, part)

    def _pieces(self) -> Iterator[tuple[int, Part]]:
        """Each with the time at which it is whole."""
        shift_us = 0
        while True:
            first_us = last_us = None
            frames: list[Frame] = []
            samples: list[Samples] = []
            for part in self._parts():
                if isinstance(part, Samples):
                    part.rows["t_us"] += shift_us
                    samples.append(part)
                    continue
                if isinstance(part, Frame):  # Files may hold a frame ahead of its events.
                    frames.append(part._replace(t_us=part.t_us + shift_us))
                    yield from ((frame.t_us, frame) for frame in _take(frames, len(frames) - 30))
                    continue
                for piece in _by_millisecond(part._replace(t_us=part.t_us + shift_us)):
                    last_us = int(piece.t_us[-1])
                    first_us = int(piece.t_us[0]) if first_us is None else first_us
                    ready = sum(frame.t_us <= last_us for frame in frames)
                    yield from ((last_us, frame) for frame in _take(frames, ready))
                    yield last_us, piece
                    yield from ((last_us, batch) for batch in _take(samples, len(samples)))
            yield from ((frame.t_us, frame) for frame in frames)
            yield from ((last_us or 0, batch) for batch in samples)
            if not self._loop or first_us is None or last_us is None:
                return
            shift_us += (abs(last_us - first_us) // _LOOP_GRID_US + 1) * _LOOP_GRID_US

    def _parts(self) -> Iterator[Part]:
        if not (self.has_frames or self.sample_kinds):
            return self._source.packets()
        parts = self._source.parts(self.sample_kinds)
        return (part for part in parts if self.has_frames or not isinstance(part, Frame))


def _take(waiting: list, count: int) -> list:
    return [waiting.pop(0) for _ in range(count)]


def _by_millisecond(events: Events) -> Iterator[Events]:
    t_us, first = events.t_us, 0
    while first < t_us.size:
        end_us = (int(t_us[first]) // PACKET_US + 1) * PACKET_US
        stop = first + max(int(np.searchsorted(t_us[first:], min(end_us, 2**62))), 1)
        yield select(events, slice(first, stop))
        first = stop
