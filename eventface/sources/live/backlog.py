"""The bounded queue between the thread that reads and the one that detects."""

import threading
import time
from collections import deque

from eventface.core.events import Events
from eventface.sources.live.feed import Arrival, Gap, Signal

# Past either bound the oldest arrivals go, which bounds latency and memory alike.
OLDEST_S, MOST_EVENTS = 0.25, 4_000_000


class Backlog:
    def __init__(self) -> None:
        self._arrivals: deque[Arrival] = deque()
        self._changed = threading.Condition()
        self._events = 0
        self._popped_us: int | None = None
        self.dropped_events = self.dropped_frames = 0

    def put(self, arrival: Arrival, *, wake: bool = True) -> None:
        with self._changed:
            self._arrivals.append(arrival)
            self._events += _count(arrival)
            self._drop_stale()
            if wake:
                self._changed.notify()

    def take(self, timeout_s: float | None) -> Arrival | None:
        """The oldest arrival, or None if there is none by the time that it is woken or gives up."""
        with self._changed:
            if not self._arrivals:
                self._changed.wait(timeout_s)
            return self._pop() if self._arrivals else None

    def _drop_stale(self) -> None:
        oldest = time.monotonic() - OLDEST_S
        signals, gaps = [], []
        while self._arrivals and (self._arrivals[0].at < oldest or self._events > MOST_EVENTS):
            before_us, arrival = self._popped_us, self._pop()
            if isinstance(part := arrival.part, Signal):
                signals.append(arrival)
            elif isinstance(part, Gap):
                gaps.append(part)
            elif isinstance(part, Events):
                self.dropped_events += _count(arrival)
                gaps.append(Gap(before_us or int(part.t_us[0]), int(part.t_us[-1])))
            else:
                self.dropped_frames += 1
        if gaps:
            self._arrivals.appendleft(Arrival(oldest, Gap(gaps[0].start_us, gaps[-1].end_us)))
        self._arrivals.extendleft(reversed(signals))

    def _pop(self) -> Arrival:
        arrival = self._arrivals.popleft()
        if isinstance(arrival.part, Events):
            self._events -= _count(arrival)
            self._popped_us = int(arrival.part.t_us[-1])
        return arrival


def _count(arrival: Arrival) -> int:
    return arrival.part.t_us.size if isinstance(arrival.part, Events) else 0
