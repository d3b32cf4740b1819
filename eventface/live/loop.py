"""Detecting from a live feed: reading overlaps detection, and windows close by the wall clock."""

import gc
import itertools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import eventface
from eventface.branches import Branches
from eventface.detector import Detector
from eventface.events.arrays import Events
from eventface.events.surface import is_jump
from eventface.live.backlog import Backlog
from eventface.live.feed import Arrival, Feed, Signal
from eventface.results import Frame, Result, Statistics
from eventface.settings import Settings
from eventface.sinks.aedat4 import Aedat4Writer
from eventface.sources import open_source
from eventface.sources.aedat4 import SIMULATED_CAMERA

# A silent window is closed this long after it was due, or later if packets span more than half.
GRACE_S = 0.04
# Scans are skipped while detection runs further behind than this.
BEHIND_S = 0.04
_WARM_UP_WINDOWS = 15


def warm_up(settings: Settings, *, frames: bool) -> None:
    """Load or compile every kernel before the first live event, on the bundled recording."""
    source = open_source(eventface.DEMO_RECORDING)
    detector = Detector(source.size, Settings(model=settings.model), pictures=True)
    results = (result for events in source.packets() for result in detector.feed(events))
    list(itertools.islice(results, _WARM_UP_WINDOWS))
    if frames:
        from eventface.frames.cropper import Cropper

        Cropper().warm_up()
    # All that loading leaves a full collection due, which would stall the stream for 50 ms or more.
    gc.collect()


class LiveLoop:
    def __init__(
        self, feed: Feed, stop: threading.Event, statistics: Statistics, record: Path | None
    ) -> None:
        self._feed, self._stop, self._statistics, self._record = feed, stop, statistics, record
        self._backlog = Backlog()
        self._failure: Exception | None = None

    def run(self, branches: Branches) -> Iterator[Result]:
        reader = threading.Thread(
            target=self._read, args=(branches.settings.window_us,), daemon=True
        )
        reader.start()
        try:
            yield from self._detect(branches)
        finally:
            self._stop.set()
            self._feed.close()
            reader.join()
            list(branches.flush())  # Ends the frame branch's thread.
            self._count_drops(branches)
        if self._failure:
            raise self._failure

    def _read(self, window_us: int) -> None:
        feed, window = self._feed, None
        try:
            with ExitStack() as stack:
                writer = None
                if self._record:
                    camera = SIMULATED_CAMERA if feed.simulated else "eventface_recorder"
                    writer = Aedat4Writer(self._record, feed.size, camera, frames=feed.has_frames)
                    stack.enter_context(closing(writer))
                for arrival in feed.arrivals(self._stop):
                    part, before = arrival.part, window
                    if isinstance(part, Events):
                        if not part.t_us.size:
                            continue
                        window = part.t_us[-1] // window_us
                    # Waking the detector costs more than a few events do, so those wait.
                    trickle = isinstance(part, Events) and part.t_us.size < 100 and window == before
                    self._backlog.put(arrival, wake=not trickle)
                    if writer and not isinstance(part, Signal):
                        writer.write(part)
        except Exception as error:
            self._failure = error
        finally:
            self._backlog.put(Arrival(time.monotonic(), Signal.ENDED))

    def _detect(self, branches: Branches) -> Iterator[Result]:
        statistics, window_us = self._statistics, branches.settings.window_us
        # The stream's clock stood at `clock_us` at the moment `heard`, and windows up to
        # `closed_us` have been closed without waiting for their events.
        heard, clock_us, closed_us, grace_s = 0.0, None, 0, GRACE_S
        while True:
            timeout_s = None
            if clock_us is not None:
                end_us = (max(clock_us, closed_us) // window_us + 1) * window_us
                timeout_s = heard + (end_us - clock_us) / 1e6 + grace_s - time.monotonic()
            arrival = self._backlog.take(timeout_s)
            self._count_drops(branches)
            if arrival is None:
                if clock_us is not None and timeout_s is not None and timeout_s <= 0:
                    closed_us = end_us
                    yield from branches.advance(end_us)
            elif isinstance(arrival.part, Signal):
                yield from branches.flush()
                if arrival.part is Signal.ENDED:
                    return
                clock_us, closed_us = None, 0
                statistics.reconnections += 1
            elif isinstance(arrival.part, Frame):
                yield from branches.feed(arrival.part)
            else:
                times = arrival.part.t_us
                if times[0] < closed_us:
                    statistics.late_events += int((times < closed_us).sum())
                span_s = min(abs(int(times[-1] - times[0])) / 1e6, 0.5)
                grace_s = max(GRACE_S, 2 * span_s, 0.99 * grace_s)
                heard, clock_us = arrival.at, int(times[-1])
                if is_jump(clock_us - closed_us):
                    closed_us = 0
                behind = time.monotonic() - arrival.at > BEHIND_S
                for result in branches.feed(arrival.part, may_scan=not behind):
                    if result.branch == "events":
                        statistics.skipped_scans += behind
                        statistics.latency_s = (
                            time.monotonic() - heard + (clock_us - result.t_us) / 1e6
                        )
                    yield result

    def _count_drops(self, branches: Branches) -> None:
        self._statistics.dropped_events = self._backlog.dropped_events
        self._statistics.dropped_frames = self._backlog.dropped_frames + branches.dropped_frames
