"""A live run's windows. The wall clock closes those that no event does, and work may be dropped."""

from __future__ import annotations

import gc
import itertools
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eventface.compute.boxes import iou
from eventface.core.bundled import DEMO_RECORDING
from eventface.core.events import Events
from eventface.core.orient import on_sensor
from eventface.core.results import Frame, Result, Samples, Statistics
from eventface.core.settings import Settings
from eventface.events.surface import STEP_US
from eventface.pipeline.detector import Detector
from eventface.pipeline.event_branch import EventBranch
from eventface.pipeline.stages import Pipeline
from eventface.pipeline.window import Window
from eventface.sinks.recorder import Recorder
from eventface.sources import open_source
from eventface.sources.live.backlog import Backlog
from eventface.sources.live.feed import FIRST_WAIT_S, Arrival, Feed, Gap, Signal
from eventface.sources.live.stream_clock import StreamClock

if TYPE_CHECKING:
    from eventface.frames.detector import FrameDetector

# A silent window is closed this long after it was due, or later if packets span more than half.
GRACE_S = 0.04
# Scans are skipped while detection runs further behind than this.
BEHIND_S = 0.04
_WARM_UP_WINDOWS = 15


def warm_up(settings: Settings, *, frames: bool) -> None:
    """Load or compile every kernel before the first live event, on the bundled recording."""
    source = open_source(DEMO_RECORDING)
    detector = Detector(source.size, Settings(model=settings.model), pictures=True)
    results = (result for events in source.packets() for result in detector.process(events))
    list(itertools.islice(results, _WARM_UP_WINDOWS))
    iou(np.ones(4), np.ones(4))  # The tracker needs it only for a second face.
    if frames:
        from eventface.frames.detector import FrameDetector

        FrameDetector(Settings()).warm_up()
    # All that loading leaves a full collection due, which would stall the stream for 50 ms or more.
    gc.collect()


class LiveLoop:
    """Reading overlaps detection, and the events never wait for a frame."""

    def __init__(
        self,
        feed: Feed,
        stop: threading.Event,
        statistics: Statistics,
        settings: Settings,
        pipeline: Pipeline,
        events: EventBranch | None,
        frame_detector: FrameDetector | None,
    ) -> None:
        self._feed, self._stop, self._statistics = feed, stop, statistics
        self._pipeline = pipeline
        self._window_us, self._events, self._frames = settings.window_us, events, None
        if frame_detector:
            from eventface.pipeline.frame_branch import LiveFrames

            self._frames = LiveFrames(frame_detector, feed.damage)
        self.latest_frame: Frame | None = None
        self._left_us = math.inf
        self._backlog = Backlog()
        self._clock: StreamClock | None = None
        self._failure: Exception | None = None

    def run(self, record: Path | None, end_us: int | None) -> Iterator[Result]:
        """`end_us` is counted in windows, and by the wall clock while there are none."""
        self._left_us = end_us or math.inf
        recorder = Recorder(record, self._feed) if record else None
        reader = threading.Thread(
            target=self._read, args=(min(self._window_us, STEP_US), recorder), daemon=True
        )
        reader.start()
        try:
            for result in self._pipeline.run(self._windows_to_the_end()):
                if result.branch == "events" and self._clock:
                    self._statistics.latency_s = self._clock.seconds_since(result.t_us)
                yield result
        finally:
            self._stop.set()
            self._feed.close()
            reader.join()
            if self._frames:
                self._frames.finish()
            self._count_drops()
            if recorder:
                recorder.close(failed=bool(self._failure or self._feed.damage))
        if self._failure:
            raise self._failure

    def _read(self, wake_period_us: int, recorder: Recorder | None) -> None:
        period, last_us = None, 0
        try:
            for arrival in self._feed.arrivals(self._stop):
                part, before = arrival.part, period
                if isinstance(part, Events):
                    if not part.t_us.size:
                        continue
                    last_us = int(part.t_us[-1])
                    period = last_us // wake_period_us
                # Waking the detector costs more than a few events do, so those wait.
                trickle = isinstance(part, Events) and part.t_us.size < 100 and period == before
                if not isinstance(part, Samples):
                    self._backlog.put(arrival, wake=not trickle)
                if recorder and not isinstance(part, Gap | Signal):
                    recorder.put(part)
                elif recorder and part is Signal.INTERRUPTED:
                    self._feed.damage.add(f"the recording breaks off at {last_us} us for a while")
        except Exception as error:
            self._failure = error
        finally:
            self._backlog.put(Arrival(time.monotonic(), Signal.ENDED))

    def _windows_to_the_end(self) -> Iterator[Window]:
        for window in self._windows():
            yield window
            if window.branch == "events" and window.is_reported:
                self._statistics.skipped_scans += not window.may_scan
                self._left_us -= self._window_us
                if self._left_us <= 0:
                    return

    def _windows(self) -> Iterator[Window]:
        patience_s = max(self._left_us / 1e6, FIRST_WAIT_S)
        arrival = self._backlog.take(min(patience_s, threading.TIMEOUT_MAX))
        if arrival is None:
            return
        while True:
            began = time.monotonic()
            self._count_drops()
            yield from self._closed_by(arrival) if arrival else self._closed_by_clock()
            if self._frames:
                yield from self._frames.ready()
            if arrival and arrival.part is Signal.ENDED:
                return
            wait_s = self._clock.seconds_left() if self._clock else self._left_us / 1e6
            arrival = self._backlog.take(min(wait_s, threading.TIMEOUT_MAX))
            if self._clock is None:
                self._left_us -= (time.monotonic() - began) * 1e6
                if self._left_us <= 0:
                    return

    def _closed_by_clock(self) -> Iterator[Window]:
        if self._events and (clock := self._clock) and clock.seconds_left() <= 0:
            clock.closed_us = clock.open_end_us
            yield from self._events.advance(clock.closed_us)

    def _closed_by(self, arrival: Arrival) -> Iterator[Window]:
        part, branch = arrival.part, self._events
        if isinstance(part, Events):
            self._statistics.events += part.t_us.size
            if branch:
                yield from self._closed_by_events(part, arrival.at, branch)
        elif isinstance(part, Frame):
            self.latest_frame = on_sensor(part, self._feed.size)
            if self._frames:
                self._frames.offer(self.latest_frame)
        elif isinstance(part, Gap) and branch:
            branch.mark_lost(*part)
        elif isinstance(part, Signal):
            if self._frames:
                self._frames.finish()
                yield from self._frames.ready()
            if branch:
                yield from branch.flush()
            self._pipeline.start_afresh()
            self._clock = None
            self._statistics.reconnections += part is Signal.INTERRUPTED

    def _closed_by_events(self, events: Events, at: float, branch: EventBranch) -> Iterator[Window]:
        clock = self._clock = self._clock or StreamClock(self._window_us, GRACE_S)
        clock_starts = branch.surface.clock_starts
        clock.hear(at, events)
        yield from branch.feed(events, may_scan=time.monotonic() - at <= BEHIND_S)
        if branch.surface.clock_starts != clock_starts:
            clock.closed_us = 0
        elif events.t_us[0] < clock.closed_us:
            self._statistics.late_events += int((events.t_us < clock.closed_us).sum())

    def _count_drops(self) -> None:
        dropped_frames = self._frames.dropped if self._frames else 0
        self._statistics.dropped_events = self._backlog.dropped_events
        self._statistics.dropped_frames = self._backlog.dropped_frames + dropped_frames
