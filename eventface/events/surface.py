"""The event front end: packets in, one updated surface per window out."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from eventface.core.clock import LONGEST_SILENCE_US, describe_jump, earliest_late_us
from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size, check_size
from eventface.events import decay, regions
from eventface.events.counts import Counts
from eventface.events.denoise import Denoiser

# The detector knows the surfaces of short windows, so it takes longer ones in steps.
STEP_US = 20_000
# Events from this long before the open window go back into their own, as one would smear them.
CATCH_UP_US = 100_000
_LAST_TIME_US = 2**62


def steps_per_window(window_us: int) -> int:
    return max(window_us // STEP_US, 1)


class Surface:
    """Windows are half-open, and end on multiples of `window_us` on the source's own clock.

    With `steps`, each is closed as that many shorter ones.
    """

    def __init__(
        self,
        size: Size,
        window_us: int,
        *,
        steps: int = 1,
        keep_counts: bool = False,
        keep_events: bool = False,
    ) -> None:
        check_size(size)
        self.size = size = (int(size[0]), int(size[1]))
        self.window_us = window_us // steps
        self._whole_us, self._steps = window_us, steps
        self.denoiser = Denoiser(size)
        self.counts = Counts(size)
        tiles = self.counts.touched.shape
        self.fading = decay.empty_surface(*tiles)
        self.activity = np.zeros(tiles, np.float32)
        """Net events in each tile in the window that closed last."""
        self.count_matrix = np.zeros_like(self.fading.levels[0]) if keep_counts else None
        """With `keep_counts`, the last window's ON plus OFF counts, in the first plane."""
        self.kept_events: list[Events] | None = [] if keep_events else None
        """With `keep_events`, all that have been taken in, noise too, until it is cleared."""
        self.last_event_us: int | None = None
        self.closed_us = 0
        """The end of the window that closed last, plus any time that was gone through twice."""
        self.end_us: int | None = None
        """Of the open window."""
        self.is_catching_up = False
        """Whether the window that closed last had been closed before, without its events."""
        self.clock_starts = 0
        self._jumps = DamageLog()
        self._first_us = self._furthest_us = self._repeated_us = 0
        self._heard_us = 0
        """The end of the window of the latest event."""
        self._change = np.zeros(tiles, np.float32)
        self._nearby = np.zeros(tiles, np.float32)
        self._noise = 0.0
        """Events per pixel and window."""

    def feed(self, events: Events) -> Iterator[int]:
        """Yield the end of each window that these events close, with the surface as of then."""
        index = 0
        while index < events.t_us.size:
            t_us = int(events.t_us[index])
            if abs(t_us) >= _LAST_TIME_US:
                self.counts.outside += 1
                index += 1
            elif self.end_us is None:
                self._start_clock(t_us)
            elif self._is_jump(t_us, self.end_us - self.window_us):
                self._jumps.add(describe_jump(t_us))
                yield from self.flush()
            elif t_us >= self.end_us:
                yield self.close_window(self.end_us)
            else:
                self._heard_us = max(self._heard_us, self._end_of(t_us))
                if self.end_us - self._heard_us > CATCH_UP_US:
                    self._rewind(self.end_us - self._heard_us)
                span_us = (self._earliest_late_us(), self._heard_us)
                first, index = index, self.counts.add(events, index, span_us, self.denoiser)
                self.last_event_us = int(events.t_us[index - 1])
                if self.kept_events is not None:  # A copy, as the caller may fill its arrays again.
                    self.kept_events.append(Events(*(c[first:index].copy() for c in events)))

    def play(self, packets: Iterable[Events]) -> Iterator[int]:
        """Feed a whole stream, and flush."""
        for events in packets:
            yield from self.feed(events)
        yield from self.flush()

    def advance(self, t_us: int) -> Iterator[int]:
        """Close the windows that end by `t_us`, for a caller who knows that the time has come."""
        while self.end_us is not None and self.end_us <= t_us:
            yield self.close_window(self.end_us)

    def flush(self) -> Iterator[int]:
        """Close the open window. Later events start afresh, on an empty surface."""
        if self.end_us is not None:
            yield from self.advance(-(-self.end_us // self._whole_us) * self._whole_us)
            self.end_us = None

    def fade(self, events_per_pixel: float) -> None:
        """As if so many events had fallen everywhere."""
        self.fading.pending[:, decay.EVENTS] += events_per_pixel

    def faults(self) -> list[str]:
        """What has been wrong with the events so far."""
        outside = f"{self.counts.outside} events lay outside the sensor and were left out"
        return [outside, *self._jumps.losses] if self.counts.outside else self._jumps.losses

    @property
    def planes(self) -> np.ndarray:
        """[y, x, plane] at full size, padded to whole tiles."""
        (planes, *_), (rows, columns) = self.fading.levels, self.activity.shape
        decay.apply_decay(planes, self.fading.pending[0], (0, rows), (0, columns))
        return planes

    def picture(self) -> np.ndarray:
        """8-bit grey: light where the scene has brightened, and dark where it has darkened."""
        return decay.picture(self.fading, *self.size)

    def take_active_tiles(self) -> np.ndarray:
        return regions.take_active_tiles(self._change, self.denoiser.passed_noise_hz)

    def activity_in(self, x: float, y: float, w: float, h: float) -> float:
        """Events per pixel in a box in the last window, less the noise and its deviation."""
        noise = self._noise + math.sqrt(self._noise / (w * h))
        return regions.events_per_pixel(self.activity, x, y, w, h) - noise

    def _end_of(self, t_us: int) -> int:
        step = t_us * self._steps // self._whole_us + 1
        return -(-step * self._whole_us // self._steps)

    def _earliest_late_us(self) -> int:
        """Judged by the events, as windows may have been closed ahead of them."""
        return earliest_late_us(self._first_us, self._heard_us - self.window_us)

    def _is_jump(self, t_us: int, open_us: int) -> bool:
        return t_us < self._earliest_late_us() or abs(t_us - open_us) >= LONGEST_SILENCE_US

    def _rewind(self, duration_us: int) -> None:
        self.end_us = self._heard_us
        self._repeated_us += duration_us
        self.denoiser.rewind(duration_us)

    def _start_clock(self, t_us: int) -> None:
        self.end_us = self._end_of(t_us)
        self._first_us = self._furthest_us = t_us
        self._heard_us, self._repeated_us = self.end_us, 0
        self.clock_starts += 1
        self.denoiser.start_clock(t_us)
        for state in (*self.fading.levels, self._change):
            state.fill(0)

    def close_window(self, end_us: int) -> int:
        counts, seconds = self.counts, self.window_us / 1e6
        if self.denoiser.advance(self.window_us):
            decay.erase(
                self.fading.levels[0], counts.tiles, counts.touched, self.denoiser.hot_pixels
            )
        noise = self._noise = self.denoiser.passed_noise_hz * seconds
        if self.count_matrix is not None:
            self.count_matrix[..., 0] = counts.matrices().sum(0)
        decay.measure_activity(counts.tiles, counts.touched, self.activity)
        regions.gather_change(self._change, self.activity, seconds, noise)
        regions.activity_nearby(self.activity, noise, self._nearby)
        decay.accumulate(self.fading, counts.tiles, counts.touched, self._nearby, seconds)
        self.closed_us, self.end_us = end_us + self._repeated_us, self._end_of(end_us)
        self.is_catching_up = end_us <= self._furthest_us
        self._furthest_us = max(self._furthest_us, end_us)
        return end_us
