"""Finding timestamps that a flipped bit has thrown far from their neighbours."""

from collections.abc import Iterable, Iterator

import numpy as np

from eventface.events.arrays import Events, join, select
from eventface.events.surface import LATEST_US
from eventface.jit import kernel
from eventface.results import Frame
from eventface.sources.damage import DamageLog

# Real cameras reorder events by less than this.
DISORDER_US = 10_000
# An event is judged by this many on either side.
NEIGHBOURS = 4


def without_stray_times(
    parts: Iterable[Events | Frame], damage: DamageLog
) -> Iterator[Events | Frame]:
    """One stray time would close windows early, or look like a reset of the clock."""
    before = np.empty(0, np.int64)
    held: Events | None = None
    for events in parts:
        if isinstance(events, Frame):
            yield events
            continue
        events, held = events if held is None else join([held, events]), None
        if not events.t_us.size:
            continue
        if _is_steady(before, events.t_us):
            passed = events
        else:  # The last few wait for the next packet, which shows whether they were strays.
            held = select(events, slice(-NEIGHBOURS, None))
            passed = _sift(before, events, len(events.t_us) - len(held.t_us), damage)
        is_few = passed.t_us.size < NEIGHBOURS
        before = (np.append(before, passed.t_us) if is_few else passed.t_us)[-NEIGHBOURS:]
        yield passed
    if held is not None:
        yield _sift(before, held, len(held.t_us), damage)


@kernel
def _is_steady(before: np.ndarray, t_us: np.ndarray) -> bool:
    uneven = before.size > 0 and abs(t_us[0] - before[-1]) > DISORDER_US
    for i in range(t_us.size - 1):
        uneven |= abs(t_us[i + 1] - t_us[i]) > DISORDER_US
    return not uneven


def _sift(before: np.ndarray, events: Events, count: int, damage: DamageLog) -> Events:
    """The first `count` events, less the strays. In rising times, each is its own median."""
    times = np.concatenate([before, events.t_us])
    padded = np.concatenate([np.full(NEIGHBOURS, -(2**62)), times, np.full(NEIGHBOURS, 2**62)])
    around = np.lib.stride_tricks.sliding_window_view(padded, 2 * NEIGHBOURS + 1)
    medians = np.sort(around[len(before) : len(before) + count], axis=1)[:, NEIGHBOURS]
    stray = np.abs(events.t_us[:count].astype(float) - medians) > DISORDER_US
    # Where the clock was reset, the median is of both clocks; but each event has a close neighbour.
    close = np.abs(np.diff(padded.astype(float))) <= DISORDER_US
    at = NEIGHBOURS + len(before) + np.arange(count)
    stray &= ~(close[at] | close[at - 1])
    if stray.any():
        damage.add(f"left out {stray.sum()} event(s) with stray times near {medians[stray][0]} us")
    passed = select(events, np.flatnonzero(~stray))
    steps = np.diff(np.concatenate([before[-1:], passed.t_us]))
    # The surface reports longer steps back, as jumps of the clock.
    for index in np.flatnonzero((steps < -DISORDER_US) & (steps >= -LATEST_US))[:1]:
        damage.add(f"time goes back by {-steps[index]} us near {passed.t_us[index]} us")
    return passed
