"""Saying by the wall clock when a window is over, for which no later event has come."""

import time

from eventface.core.events import Events

# A window that is overdue by this much shows that this process was paused, and not the source.
PAUSED_S = 0.25


class StreamClock:
    def __init__(self, window_us: int, grace_s: float) -> None:
        self._window_us, self._least_grace_s, self._grace_s = window_us, grace_s, grace_s
        # When the last packet came, and the time of its last event.
        self._heard_at, self._heard_us = 0.0, 0
        self.closed_us = 0
        """Windows up to here have been closed without waiting for their events."""
        self._not_before: float | None = None

    def hear(self, at: float, events: Events) -> None:
        span_s = min(abs(int(events.t_us[-1] - events.t_us[0])) / 1e6, 0.5)
        self._grace_s = max(self._least_grace_s, 2 * span_s, 0.99 * self._grace_s)
        self._heard_at, self._heard_us, self._not_before = at, int(events.t_us[-1]), None

    @property
    def open_end_us(self) -> int:
        return (max(self._heard_us, self.closed_us) // self._window_us + 1) * self._window_us

    def seconds_since(self, t_us: int) -> float:
        return time.monotonic() - self._heard_at + (self._heard_us - t_us) / 1e6

    def seconds_left(self) -> float:
        left_s = self._grace_s - self.seconds_since(self.open_end_us)
        if left_s < -PAUSED_S and self._not_before is None:
            self._not_before = time.monotonic() + PAUSED_S  # The reader has yet to catch up too.
        return max(left_s, (self._not_before or 0) - time.monotonic())
