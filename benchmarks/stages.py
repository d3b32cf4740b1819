"""Counting and denoising, each alone, against dv-processing on the same packets."""

import itertools
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import dv_processing as dv

from benchmarks.common import DATA, each_ms, print_table, verdict
from benchmarks.recordings import DAVIS346, recording
from eventface.core.events import Events, as_events
from eventface.events.counts import Counts
from eventface.events.denoise import Denoiser

REPEATS = 9
ACCUMULATORS = (dv.EdgeMapAccumulator, dv.Accumulator, dv.TimeSurface)
FILTERS = (dv.noise.BackgroundActivityNoiseFilter, dv.noise.FastDecayNoiseFilter)
Step = Callable[..., object]


def our_step(first_us: int, *, denoise: bool) -> Step:
    """Denoising includes its reviews of the noise and the hot pixels, and the counting too."""
    counts, denoiser = Counts(DAVIS346), Denoiser(DAVIS346)
    denoiser.start_clock(first_us)

    def count(events: Events) -> None:
        counts.add(events, 0, (0, 2**62), None)

    def denoise_and_count(events: Events) -> None:
        counts.add(events, 0, (0, 2**62), denoiser)
        denoiser.advance(int(events.t_us[-1] - events.t_us[0]))

    return denoise_and_count if denoise else count


def accumulator_step(kind: type) -> Step:
    inner = kind(DAVIS346)  # It does nothing until asked for a frame.
    return lambda store: (inner.accept(store), inner.generateFrame())


def filter_step(kind: type) -> Step:
    inner = kind(DAVIS346, timedelta(milliseconds=60))
    return lambda store: (inner.accept(store), inner.generateEvents())


def in_windows(path: Path, window_us: int) -> tuple[list[Events], list]:
    """The same windows, as our columns and as dv's stores."""
    camera, store = dv.io.MonoCameraRecording(str(path)), dv.EventStore()
    for batch in iter(camera.getNextEventBatch, None):
        store.add(batch)
    starts = range(store.getLowestTime(), store.getHighestTime() + 1, window_us)
    stores = [part for start in starts if len(part := store.sliceTime(start, start + window_us))]
    return list(map(as_events, stores)), stores


def rate(make: Callable[[], Step], windows: list, events: int) -> float:
    """Millions a second, at best."""

    def whole_ms(step: Step) -> float:
        return each_ms(deque(map(step, windows), 0) for _ in range(1))[0]

    return events / 1e3 / min(whole_ms(make()) for _ in range(REPEATS))


def counting_and_denoising() -> None:
    cases = {
        "simulated moving camera": recording("moving camera", seconds=4),
        "real cradle": DATA / "real" / "no_face" / "davis346_cradle.aedat4",
    }
    rows = []
    for (name, path), window_ms in itertools.product(cases.items(), (20, 1)):
        windows, stores = in_windows(path, window_ms * 1000)
        events, first_us = sum(map(len, stores)), int(windows[0].t_us[0])
        counting, denoising = (
            rate(partial(our_step, first_us, denoise=denoise), windows, events)
            for denoise in (False, True)
        )
        accumulator = max(rate(partial(accumulator_step, k), stores, events) for k in ACCUMULATORS)
        noise_filter = max(rate(partial(filter_step, k), stores, events) for k in FILTERS)
        case = f"{name}, {window_ms} ms windows"
        rows.append((case, *map(round, (counting, accumulator, denoising, noise_filter))))
        for target, ratio in (
            ("counting 2x the fastest accumulator", counting / accumulator),
            ("denoising 2x the faster filter", denoising / noise_filter),
        ):
            verdict(f"{target}, {case}", ratio, ratio >= 2)
    header = ("", "counting", "dv's accumulator", "denoising and counting", "dv's filter")
    print_table("Million events a second", header, rows)
