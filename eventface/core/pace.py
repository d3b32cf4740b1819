"""Whether times can be microseconds, judged by the event rate that they imply.

Real sensors span more than a factor of a thousand in rate, so the rate alone proves nothing. What
gives a wrong unit away is how soon a pixel fires again: within milliseconds as an edge passes.
"""

from typing import NamedTuple

import numpy as np

from eventface.core.clock import LONGEST_SILENCE_US
from eventface.core.events import Events, Size, select

FEWEST_JUDGED = 1000
# Events per pixel and second. Rates within the first range need no closer look.
USUAL_HZ, IMPOSSIBLE_HZ = (0.05, 100.0), 2000.0
# No camera has this share of its events follow so soon on their pixel's last, all over the sensor.
SOONEST_REPEAT_US, HASTY_SHARE = 200, 0.1
# An edge fires the pixels beside each other, at this share and this many times the chance, and does
# not take this long to fire one again. Noise may, but it is scattered.
EDGE_SHARE, EDGE_OVER_CHANCE, SLOWEST_REPEAT_US = 0.2, 1.5, 2_000_000


class Pace(NamedTuple):
    events_per_second: float
    is_usual: bool
    too_fast: bool = False
    too_slow: bool = False

    def __str__(self) -> str:
        rate = self.events_per_second
        return f"{rate:{',.0f' if rate >= 10 else '.2g'}} events a second"


def measure_pace(events: Events, size: Size) -> Pace | None:
    """None if the events are too few, or all of one moment."""
    inside = (events.x >= 0) & (events.x < size[0]) & (events.y >= 0) & (events.y < size[1])
    t_us, x, y, _ = select(events, inside)
    steps_us = np.diff(t_us).clip(0).astype(float)
    span_us = steps_us[steps_us < LONGEST_SILENCE_US].sum() or steps_us.sum()
    if t_us.size < FEWEST_JUDGED or not span_us:
        return None
    rate, area = t_us.size / span_us * 1e6, size[0] * size[1]
    if USUAL_HZ[0] <= rate / area <= USUAL_HZ[1]:
        return Pace(rate, True)
    pixels = y * size[0] + x
    order = np.argsort(pixels, kind="stable")
    repeats_us = np.diff(t_us[order])[np.diff(pixels[order]) == 0]
    repeats_us = repeats_us[repeats_us > 0]  # Simulators give one pixel several events at once.
    if rate / area > USUAL_HZ[1]:
        hasty = np.count_nonzero(repeats_us < SOONEST_REPEAT_US) > HASTY_SHARE * t_us.size
        return Pace(rate, False, too_fast=bool(hasty or rate / area > IMPOSSIBLE_HZ))
    fired = np.unique(pixels[: area // 8])
    has_edges = np.isin(fired + 1, fired).mean() > max(
        EDGE_SHARE, EDGE_OVER_CHANCE * fired.size / area
    )
    crawls = repeats_us.size and np.median(repeats_us) > SLOWEST_REPEAT_US
    # Nanoseconds from a camera that counts microseconds all end alike.
    end_alike = not np.ptp(t_us % 1000)
    return Pace(rate, False, too_slow=bool(has_edges and (crawls or end_alike)))
