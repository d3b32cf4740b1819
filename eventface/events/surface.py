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
        self.size = size
        self.window_us = window_us
        self.denoiser = Denoiser(size)
        self.counts = Counts(size)
        tiles = self.counts.tile_net.shape
        self.planes = np.zeros((*self.counts.matrices.shape[:2], memory.PLANES), np.float32)
        self.activity = np.zeros(tiles, np.int32)
        """Net events in each tile in the window that closed last."""
        self.count_matrix = np.zeros_like(self.planes) if keep_counts else None
        """With `keep_counts`, the last window's ON plus OFF counts, in the first plane."""
        self.closed_us = 0
        """The end of the window that closed last."""
        self.clock_starts = self.clock_jumps = 0
        self._first_jump = ""
        self._change = np.zeros(tiles, np.float32)
        self._owed_fade = np.zeros((*tiles, memory.PLANES), np.float32)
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

    def picture(self) -> np.ndarray:
        """8-bit grey: light where the scene has brightened, and dark where it has darkened."""
        return memory.picture(self.planes, *self.size)

    def take_active_tiles(self) -> np.ndarray:
        return regions.take_active_tiles(self._change, self.denoiser.passed_noise_hz)

    def activity_in(self, x: float, y: float, w: float, h: float) -> float:
        """Events per pixel in a box in the last window, less the noise. It averages 0 at rest."""
        return regions.events_per_pixel(self.activity, x, y, w, h) - self._noise_per_window()

    def _noise_per_window(self) -> float:
        return self.denoiser.passed_noise_hz * self.window_us / 1e6

    def _start_clock(self, t_us: int) -> None:
        self._end_us = (t_us // self.window_us + 1) * self.window_us
        self.clock_starts += 1
        self.denoiser.start_clock(t_us)
        for state in (self.planes, self._change, self._owed_fade):
            state.fill(0)

    def close_window(self, end_us: int) -> int:
        counts, seconds = self.counts, self.window_us / 1e6
        reviewed = self.denoiser.advance(self.window_us)
        noise = self._noise_per_window()
        self.activity[:] = counts.tile_net
        if self.count_matrix is not None:
            self.count_matrix[..., 0] = counts.matrices[..., 0] + counts.matrices[..., 1]
        regions.gather_change(self._change, counts.tile_net, seconds, noise)
        memory.remember(
            self.planes,
            self._owed_fade,
            counts.matrices,
            counts.tile_net,
            counts.touched,
            seconds,
            noise,
        )
        if reviewed:
            y, x = np.divmod(np.flatnonzero(self.denoiser.hot), self.size[0] + 2)
            self.planes[y - 1, x - 1] = 0
        self.closed_us, self._end_us = end_us, end_us + self.window_us
        return end_us
