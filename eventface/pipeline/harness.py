"""The latency harness: a recording paced as a camera would, and every result timed."""

import multiprocessing
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eventface.core.errors import EventfaceError
from eventface.core.events import Events, join, select
from eventface.core.progress import Progress, silent
from eventface.core.results import Result, Statistics
from eventface.core.settings import Settings
from eventface.pipeline.run import Run
from eventface.sources import Source, open_source
from eventface.sources.in_memory import MemorySource
from eventface.sources.live.paced import PacedFeed
from eventface.sources.live.serve import HOST, Server, address_of

RATES_TRIED = tuple(million * 10**6 for million in (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96))
TRIAL_US = 1_500_000
# A trial loops this much of the recording, made denser, which bounds its memory.
TRIAL_LOOP_US, TRIAL_LOOP_EVENTS = 400_000, 8_000_000
STAGES = ("wait", "surface", "follow", "scan")


@dataclass(frozen=True)
class Timing:
    results: list[Result]
    latencies_s: np.ndarray
    """From when each window's last event was due until its result was delivered."""
    stages_s: dict[str, np.ndarray]
    """Of that latency. `wait` is transport, queueing and the wait for the window to close."""
    cpu_share: float
    """Of one core, in this process."""
    statistics: Statistics

    @property
    def kept_up(self) -> bool:
        return not (self.statistics.dropped_events or self.statistics.skipped_scans)


def time_stream(source: Source, settings: Settings, duration_us: int) -> Timing:
    feed = PacedFeed(source, loop=True)
    return _time(Run(feed, settings.model_copy(update={"end_us": duration_us})), feed.due)


def time_over_tcp(
    path: Path, settings: Settings, duration_us: int | None, *, frames: bool = False
) -> Timing:
    """Through `serve` in another process. With no duration, the recording plays once."""
    context = multiprocessing.get_context("spawn")
    ports = {name: free_port() for name in ("events", "frames")[: 1 + frames]}
    ours, theirs = context.Pipe()
    server = context.Process(target=_serve, args=(path, settings, ports, bool(duration_us), theirs))
    server.start()
    theirs.close()
    origin: list = []

    def due(t_us: int) -> float:
        origin[:] = origin or ours.recv()
        return origin[0] + (t_us - origin[1]) / 1e6

    try:
        ours.recv()
        address = address_of(ports)
        return _time(Run(address, settings.model_copy(update={"end_us": duration_us})), due)
    except EOFError as error:
        raise EventfaceError(f"{path}: the stand-in camera did not start") from error
    finally:
        server.kill()
        server.join()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _serve(path: Path, settings: Settings, ports: dict[str, int], loop: bool, pipe: Any) -> None:
    feed = PacedFeed(open_source(path, settings), loop=loop, frames="frames" in ports)
    server = Server(feed, ports)
    pipe.send("listening")
    server.play(threading.Event(), lambda: pipe.send(feed.origin))
    os._exit(0)


def _time(run: Run, due: Callable[[int], float]) -> Timing:
    if "events" not in run.open().branches:
        raise EventfaceError(f"{run.source.name}: the harness times events, and has none")
    results, rows, began, cpu = [], [], time.monotonic(), time.process_time()
    for result in run:
        now = time.monotonic()
        results.append(result)
        if result.branch == "events":
            last_event_us, *work = result.timing
            is_empty = not last_event_us or last_event_us < result.t_us - run.settings.window_us
            latency = now - due(last_event_us if last_event_us and not is_empty else result.t_us)
            rows.append((latency, latency - sum(work), *work))
    if not rows:
        raise EventfaceError(f"{run.source.name}: it holds no events")
    cpu_share = (time.process_time() - cpu) / (time.monotonic() - began)
    latencies, *stages = np.transpose(rows)
    return Timing(
        results, latencies, dict(zip(STAGES, stages, strict=True)), cpu_share, run.statistics
    )


def at_rate(source: Source, events_per_second: int) -> Source:
    """The start of a recording, its events thinned or repeated and scattered to reach a rate."""
    span_us = min(TRIAL_LOOP_US, TRIAL_LOOP_EVENTS * 10**6 // events_per_second // 20_000 * 20_000)
    events, rng = join(_first(source, span_us)), np.random.default_rng(0)
    start_us, count = events.t_us[0], events_per_second * span_us // 10**6
    copies = select(events, np.linspace(0, events.t_us.size - 1, count).astype(int))
    x, y = (
        np.clip(values + rng.integers(-1, 2, count, np.int32), 0, side - 1)
        for values, side in zip((copies.x, copies.y), source.size, strict=True)
    )
    # Evenly spread, so that the rate holds from one millisecond to the next.
    t_us = start_us + np.arange(count) * span_us // count
    return MemorySource(source.name, source.size, Events(t_us, x, y, copies.on))


def _first(source: Source, span_us: int) -> Iterator[Events]:
    first_us = None
    for events in source.packets():
        if events.t_us.size:
            first_us = first_us or int(events.t_us[0])
            yield select(events, events.t_us < first_us + span_us)
            if events.t_us[-1] >= first_us + span_us:
                return


def highest_rate(source: Source, settings: Settings, progress: Progress = silent) -> int:
    """The last of RATES_TRIED with nothing dropped or skipped, or 0. A hiccup gets a second try."""
    sustained = 0
    for done, rate in enumerate(RATES_TRIED):
        progress("Raising the event rate", done, len(RATES_TRIED))
        dense = at_rate(source, rate)
        if not any(time_stream(dense, settings, TRIAL_US).kept_up for _ in range(2)):
            break
        sustained = rate
    return sustained


def peak_memory_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
