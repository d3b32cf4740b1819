"""A replay's windows. Later events close them, nothing is dropped, and no thread's pace matters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from eventface.core.clock import Timeline
from eventface.core.events import Events
from eventface.core.results import Frame
from eventface.pipeline.event_branch import EventBranch
from eventface.pipeline.window import Window

if TYPE_CHECKING:
    from eventface.frames.detector import FrameDetector

# The branches meet a jump of the clock within this long of each other.
JUMP_SLACK_US = 150_000


def replay_windows(
    events: EventBranch | None,
    packets: Iterable[Events],
    frame_detector: FrameDetector | None,
    frames: Iterable[Frame],
) -> Iterator[Window]:
    """Those of both branches, in time order."""
    from_events = _event_windows(events, packets) if events else iter(())
    if frame_detector is None:
        return from_events
    from eventface.pipeline.frame_branch import frame_windows, in_background

    from_frames = frame_windows(frame_detector, frames)
    return _in_time_order(from_events, in_background(from_frames)) if events else from_frames


def _event_windows(branch: EventBranch, packets: Iterable[Events]) -> Iterator[Window]:
    for events in packets:
        yield from branch.feed(events)
    yield from branch.flush()


def _in_time_order(
    from_events: Iterable[Window], from_frames: Iterator[Window]
) -> Iterator[Window]:
    """A branch whose clock has jumped waits for the other's to do so, for up to JUMP_SLACK_US."""
    events, frames = Timeline(), Timeline()
    waiting = next(from_frames, None)
    for window in from_events:
        events.place(window.t_us)
        while waiting:
            frames.place(waiting.t_us)
            if abs(frames.shift_us - events.shift_us) <= JUMP_SLACK_US:
                frames.shift_us = events.shift_us
            wait_us = JUMP_SLACK_US * np.sign(abs(frames.shift_us) - abs(events.shift_us))
            if waiting.t_us + frames.shift_us + wait_us >= window.t_us + events.shift_us:
                break
            yield waiting
            waiting = next(from_frames, None)
        yield window
    if waiting:
        yield waiting
        yield from from_frames
