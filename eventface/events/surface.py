"""The event front end: packets in, one updated surface per window out."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from eventface.events import memory, regions
from eventface.events.arrays import Events, Size, check_size
from eventface.events.counts import Counts
from eventface.events.denoise import Denoiser

# An event this late still joins the open window. One from earlier means that the clock was reset.
LATEST_US = 1_000_000
# Empty windows are reported for this long. A longer silence is jumped over.
LONGEST_SILENCE_US = 60_000_000
_LAST_TIME_US = 2**62


def is_jump(step_us: Any) -> Any:
    """For a step in time, or an array of them."""
    return (step_us < -LATEST_US) | (step_us >= LONGEST_SILENCE_US)


class Surface:
    """Windows are half-open, and end on multiples of `window_us` on the source's own clock."""

    def __init__(self, size: Size, window_us: int, *, keep_counts: bool = False) -> None:
        check_size(size)
        self.size = size = (int(size[0]), int(size[1]))
        self.window_us = window_us
        self.denoiser = Denoiser(size)
        self.counts = Counts(size)
        tiles = self.counts.touched.shape
        self.pyramid = memory.empty_pyramid(*tiles)
        self.activity = np.zeros(tiles, np.float32)
        """Net events in each tile in the window that closed last."""
        self.count_matrix = np.zeros_like(self.pyramid.levels[0]) if keep_counts else None
        """With `keep_counts`, the last window's ON plus OFF counts, in the first plane."""
        self.closed_us = 0
        """The end of the window that closed last."""
        self.clock_starts = self.clock_jumps = 0
        self._first_jump = ""
        self._change = np.zeros(tiles, np.float32)
        self._nearby = np.zeros(tiles, np.float32)
        self._noise = 0.0
        """Events per pixel and window."""
        self._end_us: int | None = None

    def feed(self, events: Events) -> Iterator[int]:
        """Yield the end of each window that these events close, with the surface as of then."""
        index = 0
        while index < events.t_us.size:
            t_us = int(events.t_us[index])
            if abs(t_us) >= _LAST_TIME_US:
                self.counts.outside += 1
                index += 1
            elif self._end_us is None:
                self._start_clock(t_us)
            elif is_jump(t_us - (self._end_us - self.window_us)):
                self._first_jump = self._first_jump or f"from {self._end_us} to {t_us} us"
                self.clock_jumps += 1
                yield from self.flush()
            elif t_us >= self._end_us:
                yield self.close_window(self._end_us)
            else:
                span_us = (self._end_us - self.window_us - LATEST_US, self._end_us)
                index = self.counts.add(events, index, span_us, self.denoiser)

    def play(self, packets: Iterable[Events]) -> Iterator[int]:
        """Feed a whole stream, and flush."""
        for events in packets:
            yield from self.feed(events)
        yield from self.flush()

    def advance(self, t_us: int) -> Iterator[int]:
        """Close the windows that end by `t_us`, for a caller who knows that the time has come."""
        while self._end_us is not None and self._end_us <= t_us:
            yield self.close_window(self._end_us)

    def flush(self) -> Iterator[int]:
        """Close the open window. Later events start afresh, on an empty surface."""
        if self._end_us is not None:
            yield self.close_window(self._end_us)
            self._end_us = None

    def faults(self) -> list[str]:
        """What has been wrong with the events so far."""
        faults = []
        if self.counts.outside:
            faults.append(f"{self.counts.outside} events lay outside the sensor and were left out")
        if self.clock_jumps:
            faults.append(f"the clock jumped {self.clock_jumps} time(s), first {self._first_jump}")
        return faults

    @property
    def planes(self) -> np.ndarray:
        """[y, x, plane] at full size, padded to whole tiles."""
        (planes, *_), (rows, columns) = self.pyramid.levels, self.activity.shape
        memory.settle(planes, self.pyramid.owed[0], (0, rows), (0, columns))
        return planes

    def picture(self) -> np.ndarray:
        """8-bit grey: light where the scene has brightened, and dark where it has darkened."""
        return memory.picture(self.pyramid, *self.size)

    def take_active_tiles(self) -> np.ndarray:
        return regions.take_active_tiles(self._change, self.denoiser.passed_noise_hz)

    def activity_in(self, x: float, y: float, w: float, h: float) -> float:
        """Events per pixel in a box in the last window, less the noise. It averages 0 at rest."""
        return regions.events_per_pixel(self.activity, x, y, w, h) - self._noise

    def _start_clock(self, t_us: int) -> None:
        self._end_us = (t_us // self.window_us + 1) * self.window_us
        self.clock_starts += 1
        self.denoiser.start_clock(t_us)
        for state in (*self.pyramid.levels, self._change):
            state.fill(0)

    def close_window(self, end_us: int) -> int:
        counts, seconds = self.counts, self.window_us / 1e6
        if self.denoiser.advance(self.window_us):
            memory.erase(
                self.pyramid.levels[0], counts.tiles, counts.touched, self.denoiser.hot_pixels
            )
        noise = self._noise = self.denoiser.passed_noise_hz * seconds
        if self.count_matrix is not None:
            self.count_matrix[..., 0] = counts.matrices().sum(0)
        memory.measure_activity(counts.tiles, counts.touched, self.activity)
        regions.gather_change(self._change, self.activity, seconds, noise)
        regions.activity_nearby(self.activity, noise, self._nearby)
        memory.remember(self.pyramid, counts.tiles, counts.touched, self._nearby, seconds)
        self.closed_us, self._end_us = end_us, end_us + self.window_us
        return end_us
