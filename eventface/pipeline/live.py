"""Detecting from a live feed: reading overlaps detection, and windows close by the wall clock."""

import gc
import itertools
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from eventface.core.bundled import DEMO_RECORDING
from eventface.core.events import Events
from eventface.core.results import Result, Samples, Statistics
from eventface.core.settings import Settings
from eventface.events.surface import STEP_US
from eventface.pipeline.branches import Branches
from eventface.pipeline.detector import Detector
from eventface.sinks.recorder import Recorder
from eventface.sources import open_source
from eventface.sources.live.backlog import Backlog
from eventface.sources.live.feed import FIRST_WAIT_S, Arrival, Feed, Gap, Signal
from eventface.sources.live.stream_clock import StreamClock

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
    if frames:
        from eventface.pipeline.cropper import Cropper

        Cropper().warm_up()
    # All that loading leaves a full collection due, which would stall the stream for 50 ms or more.
    gc.collect()


class LiveLoop:
    def __init__(
        self,
        feed: Feed,
        stop: threading.Event,
        statistics: Statistics,
        record: Path | None,
        end_us: int | None,
    ) -> None:
        """`end_us` is counted in windows, and by the wall clock while there are none."""
        self._feed, self._stop, self._statistics, self._record = feed, stop, statistics, record
        self._left_us = end_us or math.inf
        self._backlog = Backlog()
        self._failure: Exception | None = None

    def run(self, branches: Branches) -> Iterator[Result]:
        window_us = branches.settings.window_us
        recorder = Recorder(self._record, self._feed) if self._record else None
        reader = threading.Thread(
            target=self._read, args=(min(window_us, STEP_US), recorder), daemon=True
        )
        reader.start()
        try:
            for result in self._detect(branches):
                yield result
                self._left_us -= window_us if result.branch == "events" else 0
                if self._left_us <= 0:
                    break
        finally:
            self._stop.set()
            self._feed.close()
            reader.join()
            list(branches.flush())  # Ends the frame branch's thread.
            self._count_drops(branches)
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

    def _detect(self, branches: Branches) -> Iterator[Result]:
        clock: StreamClock | None = None
        patience_s = max(self._left_us / 1e6, FIRST_WAIT_S)
        arrival = self._backlog.take(min(patience_s, threading.TIMEOUT_MAX))
        if arrival is None:
            return
        while True:
            began = time.monotonic()
            self._count_drops(branches)
            if arrival is None:
                if clock and clock.seconds_left() <= 0:
                    clock.closed_us = clock.open_end_us
                    yield from branches.advance(clock.closed_us)
            elif isinstance(part := arrival.part, Signal):
                yield from branches.flush()
                if part is Signal.ENDED:
                    return
                clock = None
                self._statistics.reconnections += 1
            elif isinstance(part, Gap):
                branches.mark_lost(*part)
            elif isinstance(part, Events) and branches.detector:
                clock = clock or StreamClock(branches.settings.window_us, GRACE_S)
                yield from self._detect_in(part, arrival.at, clock, branches)
            elif not isinstance(part, Samples):
                yield from branches.feed(part)
            wait_s = clock.seconds_left() if clock else self._left_us / 1e6
            arrival = self._backlog.take(min(wait_s, threading.TIMEOUT_MAX))
            if clock is None:
                self._left_us -= (time.monotonic() - began) * 1e6
                if self._left_us <= 0:
                    return

    def _detect_in(
        self, events: Events, at: float, clock: StreamClock, branches: Branches
    ) -> Iterator[Result]:
        assert branches.detector is not None
        statistics, surface = self._statistics, branches.detector.surface
        clock_starts, behind = surface.clock_starts, time.monotonic() - at > BEHIND_S
        clock.hear(at, events)
        for result in branches.feed(events, may_scan=not behind):
            if result.branch == "events":
                statistics.skipped_scans += behind
                statistics.latency_s = clock.seconds_since(result.t_us)
            yield result
        if surface.clock_starts != clock_starts:
            clock.closed_us = 0
        elif events.t_us[0] < clock.closed_us:
            statistics.late_events += int((events.t_us < clock.closed_us).sum())

    def _count_drops(self, branches: Branches) -> None:
        self._statistics.dropped_events = self._backlog.dropped_events
        self._statistics.dropped_frames = self._backlog.dropped_frames + branches.dropped_frames
