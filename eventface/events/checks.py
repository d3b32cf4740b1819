"""Checks on the events that a program hands over itself, which no file reader has seen."""

import warnings

import numpy as np

from eventface.core.errors import EventfaceError
from eventface.core.events import Events, Size, join, select
from eventface.core.pace import measure_pace

# The pace is judged on samples of this many events, until one is usual or this many have been.
SAMPLE_EVENTS, MOST_SAMPLES = 8192, 16
# More than this share outside the sensor is no glitch, but the wrong size.
STRAY_SHARE = 0.01


class InputChecks:
    def __init__(self, size: Size) -> None:
        self._size = size
        self._sample: list[Events] = []
        self._sampled, self._samples_left = 0, MOST_SAMPLES
        self._events = self._outside = 0

    def check(self, events: Events) -> None:
        """A packet that is refused leaves no trace."""
        outside = self._count_outside(events)
        if self._samples_left:
            self._take_samples(events)
        self._events, self._outside = self._events + events.t_us.size, self._outside + outside

    def finish(self) -> None:
        """Judge a stream that was too short for a whole sample."""
        if self._sample:
            self._judge_sample()

    def _count_outside(self, events: Events) -> int:
        (width, height), x, y = self._size, events.x.view(np.uint32), events.y.view(np.uint32)
        if not x.size or (x.max() < width and y.max() < height):
            return 0
        outside = np.flatnonzero((x >= width) | (y >= height))
        fault = (
            f"{outside.size} of {x.size} events lie outside the sensor of {width}x{height}, "
            f"the first at x={events.x[outside[0]]}, y={events.y[outside[0]]}"
        )
        if self._outside + outside.size > STRAY_SHARE * (self._events + x.size):
            raise EventfaceError(f"{fault}; give Detector the sensor's (width, height)")
        if not self._outside:
            warnings.warn(f"{fault}; such events are left out", RuntimeWarning, stacklevel=5)
        return outside.size

    def _take_samples(self, events: Events) -> None:
        while self._samples_left and events.t_us.size:
            wanted = SAMPLE_EVENTS - self._sampled
            self._sample.append(join([select(events, slice(wanted))]))
            self._sampled += self._sample[-1].t_us.size
            events = select(events, slice(wanted, None))
            if self._sampled == SAMPLE_EVENTS:
                self._judge_sample()

    def _judge_sample(self) -> None:
        pace = measure_pace(join(self._sample), self._size)
        self._sample, self._sampled = [], 0
        if pace and (pace.too_fast or pace.too_slow):
            raise EventfaceError(
                f"event times must be microseconds, but these would mean {pace}; "
                f"are they {'milliseconds' if pace.too_fast else 'nanoseconds'}?"
            )
        self._samples_left = 0 if pace and pace.is_usual else self._samples_left - 1
