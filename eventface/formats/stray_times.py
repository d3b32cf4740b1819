"""Finding times that do not belong: thrown by a flipped bit, or left over from before."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from eventface.compute.jit import kernel
from eventface.core.clock import DISORDER_US, describe_jump, is_jump
from eventface.core.damage import DamageLog
from eventface.core.events import Events, join, select
from eventface.core.results import Part

# An event is judged by this many on either side.
NEIGHBOURS = 4
# A camera's buffers may hold this many events from before it was restarted.
MOST_STALE_EVENTS = 4096
# A start is searched for them in no more than this many parts, as frames are large.
_MOST_HELD = 256


def without_stale_start(parts: Iterable[Part], damage: DamageLog) -> Iterator[Part]:
    """Leave out a few first events that are later than all that follow them."""
    parts, held, count = iter(parts), [], 0
    for part in itertools.islice(parts, _MOST_HELD):
        held.append(part)
        count += part.t_us.size if isinstance(part, Events) else 0
        if count > 2 * MOST_STALE_EVENTS:
            break
    t_us = join(part for part in held if isinstance(part, Events)).t_us
    if stale := _count_stale(t_us):
        ahead_us = t_us[stale - 1] - t_us[stale]
        damage.add(
            f"left out the first {stale} event(s), which are {ahead_us} us ahead of the rest"
        )
    for part in held:
        if stale and isinstance(part, Events):
            part, stale = select(part, slice(stale, None)), max(stale - part.t_us.size, 0)
        yield part
    held.clear()
    yield from parts


def _count_stale(t_us: np.ndarray) -> int:
    early = t_us[: min(MOST_STALE_EVENTS + 1, t_us.size // 2)]
    after_steps_back = (np.flatnonzero(np.diff(early) < -DISORDER_US) + 1).tolist()
    # One stray time is no restart, so several have to lie before the first.
    return next((i for i in after_steps_back if t_us[i : i + 2 * NEIGHBOURS].max() < t_us[0]), 0)


def without_stray_times(parts: Iterable[Part], damage: DamageLog) -> Iterator[Part]:
    """One stray time would close windows early, or look like a reset of the clock."""
    before = np.empty(0, np.int64)
    held: Events | None = None
    for events in parts:
        if not isinstance(events, Events):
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
    reached = passed.t_us[passed.t_us.size - steps.size :]
    for index in np.flatnonzero((steps < -DISORDER_US) | is_jump(steps))[:1]:
        went_back = f"time goes back by {-steps[index]} us near {reached[index]} us"
        damage.add(describe_jump(reached[index]) if is_jump(steps[index]) else went_back)
    return passed
