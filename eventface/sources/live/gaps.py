"""Noticing events that were lost on their way. DV's queues drop packets and do not say so."""

import numpy as np

from eventface.core.clock import is_jump

# A scene calms down and wakes gradually, and noise goes on meanwhile. So a silence is a loss if it
# is this long, this many times any recent one, and the events after it are as dense again.
SHORTEST_GAP_US, UNUSUAL = 30_000, 10
EVENTS_AFTER, DENSE = 100, 5
# So much at once has waited in a queue, which may have run over by as little as one packet.
BURST_US, PACKET_US = 500_000, 1000
# A stream has shown its ways after this long and this many events, and forgets them at this pace.
SETTLING_US, SETTLING_EVENTS, HALF_LIFE_US = 100_000, 1000, 1_000_000


class GapWatch:
    def __init__(self) -> None:
        self._last_us: int | None = None
        self._heard_us = self._events = 0
        self._longest_us, self._was_burst = 0.0, False
        self._suspect: tuple[int, int, int] | None = None
        """A silence's start and end, and the number of the event that will settle it."""

    def watch(self, t_us: np.ndarray) -> list[tuple[int, int]]:
        """The start and end of each gap that these times confirm."""
        if not t_us.size:
            return []
        steps_us = np.diff(t_us, prepend=t_us[0] if self._last_us is None else self._last_us)
        gaps, first, is_burst = [], 0, bool(t_us[-1] - t_us[0] >= BURST_US)
        shortest_us = PACKET_US if is_burst or self._was_burst else SHORTEST_GAP_US
        for index in np.flatnonzero(steps_us >= shortest_us).tolist():
            gaps += self._take(t_us[first:index], steps_us[first:index])
            step_us, first = int(steps_us[index]), index
            is_settled = self._heard_us >= SETTLING_US and self._events >= SETTLING_EVENTS
            if is_settled and step_us >= UNUSUAL * self._longest_us and not is_jump(step_us):
                end_us = int(t_us[index])
                self._suspect = (end_us - step_us, end_us, self._events + EVENTS_AFTER)
                steps_us[index] = 0
        self._last_us, self._was_burst = int(t_us[-1]), is_burst
        return gaps + self._take(t_us[first:], steps_us[first:])

    def _take(self, t_us: np.ndarray, steps_us: np.ndarray) -> list[tuple[int, int]]:
        before, passed_us = self._events, max(int(steps_us.sum()), 0)
        self._events, self._heard_us = before + t_us.size, self._heard_us + passed_us
        faded_us = self._longest_us * 0.5 ** (passed_us / HALF_LIFE_US)
        self._longest_us = max(faded_us, int(steps_us.max(initial=0)))
        if self._suspect is None or self._suspect[2] >= self._events:
            return []
        (start_us, end_us, settling), self._suspect = self._suspect, None
        is_dense = DENSE * (t_us[settling - before] - end_us) <= end_us - start_us
        return [(start_us, end_us)] if is_dense else []
