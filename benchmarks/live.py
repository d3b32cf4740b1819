"""Latency, overload and memory of a live run at 346x260. No camera is involved."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import eventface
from benchmarks.common import chosen_parts, command, print_table, run, verdict
from benchmarks.recordings import recording
from eventface import Settings
from eventface.pipeline import harness
from eventface.sources import open_source

EVENTS = Settings(branch="events")


def _row(name: str, timing: harness.Timing) -> tuple:
    quantiles = np.quantile(timing.latencies_s, (0.5, 0.99, 1)) * 1e3
    statistics = timing.statistics
    return (
        name,
        *(f"{ms:.1f}" for ms in quantiles),
        f"{timing.cpu_share:.0%}",
        statistics.skipped_scans,
        statistics.dropped_events,
    )


def _p99_ms(timing: harness.Timing) -> float:
    return float(np.quantile(timing.latencies_s, 0.99) * 1e3)


HEADER = ("", "p50 ms", "p99 ms", "max ms", "CPU", "scans skipped", "events dropped")


def latency() -> None:
    path = recording("one face", seconds=20, frames=True)
    alone, both = (
        harness.time_over_tcp(path, EVENTS, None),
        harness.time_over_tcp(path, Settings(), None, frames=True),
    )
    print_table(
        "Loopback TCP, one face, 20 s",
        HEADER,
        [_row("events", alone), _row("events and frames", both)],
    )
    # The live run goes on closing empty windows until the server has gone.
    replay = list(eventface.detect(path, EVENTS))
    same = np.mean(
        [live == replayed for live, replayed in zip(alone.results, replay, strict=False)]
    )
    verdict("the same rows as replay", same, same == 1 and len(alone.results) >= len(replay))
    median = float(np.median(alone.latencies_s) * 1e3)
    verdict("p50 at most 3 ms", median, median <= 3)
    verdict("p99 at most 10 ms", _p99_ms(alone), _p99_ms(alone) <= 10)


def frames() -> None:
    """In one process: over TCP, the stand-in camera's two sending threads spin on two cores."""
    source = open_source(recording("one face", seconds=20, frames=True))
    alone, both = (harness.time_stream(source, s, 20_000_000) for s in (EVENTS, Settings()))
    rows = [_row("events", alone), _row("events and frames", both)]
    print_table("Paced in one process, one face, 20 s", HEADER, rows)
    rise = _p99_ms(both) / _p99_ms(alone)
    verdict("p99 at most 1.2 times as long with frames", rise, rise <= 1.2)


def load() -> None:
    source = open_source(recording("one face", seconds=4))
    highest = harness.highest_rate(source, EVENTS)
    rows = []
    for rate in (12_000_000, highest, 3 * highest):
        timing = harness.time_stream(harness.at_rate(source, rate), EVENTS, 10_000_000)
        rows.append((*_row(f"{rate / 1e6:.0f} Mev/s", timing), round(harness.peak_memory_mb())))
    print_table(
        "Paced in one process, 10 s; memory includes the looped events", (*HEADER, "peak MB"), rows
    )
    verdict("12 million events/s sustained", highest / 1e6, highest >= 12e6)
    verdict(
        "latency under 0.5 s at three times that",
        timing.latencies_s.max(),
        timing.latencies_s.max() < 0.5,
    )


@contextmanager
def _running(path: Path) -> Iterator[list[int]]:
    """`detect` on a looping `serve`: the ids of its process and its reader's."""
    port = harness.free_port()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen(command("serve", path, "--port", port, "--loop"), **quiet) as server,
        subprocess.Popen(
            command("detect", f"tcp://127.0.0.1:{port}", "--reconnect"), **quiet
        ) as run,
    ):
        try:
            time.sleep(6)
            yield [
                run.pid,
                *map(int, Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()),
            ]
        finally:
            run.terminate()
            server.terminate()


def _used(processes: list[int]) -> np.ndarray:
    """CPU seconds and resident megabytes, from Linux's /proc."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in processes]
    return np.sum(
        [((int(f[11]) + int(f[12])) / 100, int(f[21]) * 4096 / 1e6) for f in fields], axis=0
    )


def idle() -> None:
    with _running(recording("idle", seconds=4)) as processes:
        before = _used(processes)[0]
        time.sleep(15)
        percent = (_used(processes)[0] - before) / 15 * 100
    verdict("an idle scene under 5% of a core, reader included", percent, percent < 5)


def endurance() -> None:
    with _running(recording("one face", seconds=4)) as processes:
        megabytes = [time.sleep(60) or _used(processes)[1] for _ in range(10)]
    print_table(
        "Resident MB after each minute, reader included",
        range(1, 11),
        [[f"{mb:.1f}" for mb in megabytes]],
    )
    verdict(
        "memory flat after the first minute, growth in MB",
        max(megabytes) - megabytes[0],
        max(megabytes) < 1.02 * megabytes[0],
    )


def main() -> None:
    parts = {
        "latency": latency,
        "frames": frames,
        "load": load,
        "idle": idle,
        "endurance": endurance,
    }
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()


if __name__ == "__main__":
    run(main)
