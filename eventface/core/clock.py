"""Telling late events from a clock that was reset or has leapt."""

import itertools
from typing import Any

import numpy as np

# Real cameras reorder events by less than this.
DISORDER_US = 10_000
# An event this late still joins the open window. One from earlier means that the clock was reset.
LATEST_US = 1_000_000
# Empty windows are reported for this long. A longer silence is jumped over.
LONGEST_SILENCE_US = 60_000_000


def is_jump(step_us: Any) -> Any:
    """For a step in time, or an array of them."""
    return (step_us < -LATEST_US) | (step_us >= LONGEST_SILENCE_US)


def earliest_late_us(first_us: int, last_us: int) -> int:
    """A time before this is a reset. So is one back at the very start, however young the clock."""
    return max(last_us - LATEST_US, min(first_us + DISORDER_US, last_us - DISORDER_US))


def describe_jump(to_us: int) -> str:
    return f"the clock jumped to {to_us} us"


class Timeline:
    """A stream's times, made to run on across the jumps of its clock."""

    def __init__(self) -> None:
        self.shift_us = 0
        self._first_us = 0
        self._last_us: int | None = None

    def place(self, t_us: int) -> int:
        if self._last_us is None:
            self._first_us = t_us
        elif is_jump(t_us - self._last_us) or t_us < earliest_late_us(
            self._first_us, self._last_us
        ):
            self.shift_us, self._first_us = self.shift_us + self._last_us - t_us, t_us
        self._last_us = t_us
        return t_us + self.shift_us

    def place_all(self, t_us: np.ndarray) -> np.ndarray:
        placed, steps = np.empty_like(t_us), np.diff(t_us)
        breaks = np.flatnonzero((steps < -DISORDER_US) | (steps >= LONGEST_SILENCE_US)) + 1
        for first, stop in itertools.pairwise([0, *breaks, t_us.size] if t_us.size else []):
            start_us = self.place(int(t_us[first]))
            placed[first:stop] = t_us[first:stop] - t_us[first] + start_us
            self._last_us = int(t_us[stop - 1])
        return placed
