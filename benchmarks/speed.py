"""CPU time against surface + YuNet and the other peers, on the same events, windows and thread."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import eventface
from benchmarks import peers, stages
from benchmarks.common import (
    DATA,
    chosen_parts,
    command,
    cost_of,
    each_ms,
    print_table,
    run,
    verdict,
)
from benchmarks.recordings import DAVIS346, SCENES, folder, looped, recording
from eventface import Detector, Settings
from eventface.cli import app
from eventface.events.surface import Surface
from eventface.pipeline.harness import at_rate
from eventface.sources import open_source

SIZES = ((240, 180), DAVIS346, (640, 480), (1280, 720))
# A peer's cost hardly changes from window to window, so it is timed on the first few.
PEER_WINDOWS = 100
USUAL_SCORE = 0.5


def ours_ms(path: Path, window_us: int = 20_000) -> np.ndarray:
    return each_ms(eventface.detect(path, Settings(window_us=window_us)).open())


def peer_windows(path: Path, detector: Callable, name: str, window_us: int = 20_000) -> Iterator:
    """At the sensor's own size, as the peer must also find faces of 30 px."""
    source = open_source(path)
    surface, rendering = (
        Surface(source.size, window_us),
        replace(peers.RENDERINGS[name], widest=None),
    )
    return (detector(rendering(surface)[0]) for _ in surface.play(source.packets()))


def yunet_ms(path: Path, window_us: int = 20_000) -> np.ndarray:
    """The faster of OpenCV and onnxruntime, without the first windows, in which they set up."""
    engines = (peers.YuNet("s", USUAL_SCORE), peers.YuNetOnOnnxRuntime("s", USUAL_SCORE))
    width = open_source(path).size[0]
    most = PEER_WINDOWS * 346 // max(width, 346) + 3
    return min(
        (each_ms(peer_windows(path, engine, "s", window_us), most)[3:] for engine in engines),
        key=np.mean,
    )


def scenes_and_sensors() -> None:
    rows, ratios = [], {}
    for size, scene in itertools.product(SIZES, SCENES):
        path = recording(scene, size, 40 if size[0] < 640 else 16)
        sizes = []
        decode_ms = each_ms(sizes.append(len(p.x)) for p in open_source(path).packets()).sum()
        ours, peer = ours_ms(path), yunet_ms(path)
        viola_jones = each_ms(peer_windows(path, peers.ViolaJones(), "viola-jones"), 12)[-4:]
        ratios[size, scene] = (
            peer.mean() / ours.mean(),
            np.quantile(ours, 0.99) / np.quantile(peer, 0.99),
        )
        rows.append(
            (
                f"{size[0]}x{size[1]}",
                scene,
                f"{sum(sizes) / len(ours) / 20e3:.2f}",
                decode_ms / len(ours),
                ours.mean(),
                *(
                    f"{ms:.2f}"
                    for ms in (np.quantile(ours, 0.99), peer.mean(), np.quantile(peer, 0.99))
                ),
                f"{viola_jones.mean():.0f}",
                f"{ratios[size, scene][0]:.1f}",
            )
        )
    header = (
        "sensor",
        "scene",
        "Mev/s",
        "decoding",
        "eventface",
        "p99",
        "YuNet s",
        "p99",
        "Viola-Jones",
        "YuNet / eventface",
    )
    print_table("CPU ms per 20 ms window, decoding included", header, rows)
    for size, scene, wanted in (
        (DAVIS346, "one face", 10),
        (DAVIS346, "moving camera", 4),
        (SIZES[-1], "one face", 10),
    ):
        ratio = ratios[size, scene][0]
        verdict(f"{wanted}x less CPU, {size[0]}x{size[1]}, {scene}", ratio, ratio >= wanted)
    share = ratios[DAVIS346, "one face"][1]
    verdict("p99 at most a third of the peer's", share, share <= 1 / 3)


def rates_and_windows() -> None:
    cases = [(f"one face, {ms} ms windows", recording("one face"), ms * 1000) for ms in (1, 5)]
    face = open_source(recording("one face"))
    for rate in (0.1, 1, 5, 20):
        path = looped(at_rate(face, int(rate * 1e6)), f"{rate} Mev", min(20, 60 / rate))
        cases.append((f"{rate} Mev/s", path, 20_000))
    real = open_source(DATA / "real" / "face" / "dvxplorer_headphones.aedat4")
    cases.append(("real face, 320x240, looped", looped(real, "real", 40), 20_000))
    rows = []
    for name, path, window_us in cases:
        ours, peer = ours_ms(path, window_us).mean(), yunet_ms(path, window_us).mean()
        rows.append(
            (name, ours, f"{peer:.2f}", f"{peer / ours:.1f}", f"{window_us / 1e3 / ours:.1f}")
        )
    print_table("CPU ms per window", ("", "eventface", "YuNet s", "ratio", "times real time"), rows)
    verdict("1 ms windows in real time", 1 / rows[0][1], rows[0][1] < 1)


def interfaces() -> None:
    async def drain(path: Path) -> None:
        async for _ in eventface.detect(path):
            pass

    def cpu_s(job: Callable[[], object]) -> float:
        began = time.process_time()
        job()
        return time.process_time() - began

    def update(packets: Iterable) -> None:
        detector = Detector(DAVIS346)
        for events in packets:
            detector.update(events)

    def by_command(path: Path) -> None:
        """In this process, which has started up already."""
        with (folder() / "rows.jsonl").open("w") as rows, contextlib.redirect_stdout(rows):
            app(["detect", str(path), "--quiet"], standalone_mode=False)

    by_command(eventface.DEMO_RECORDING)
    peer, rows, costs, commands_s = yunet_ms(recording("one face")).mean(), [], {}, {}
    for seconds in (2, 60, 600):
        path = recording("one face", seconds=seconds)
        costs[seconds] = cost_of("detect", path)
        spent = (
            cpu_s(lambda path=path: by_command(path)),
            cpu_s(lambda path=path: [None for _ in eventface.detect(path)]),
            cpu_s(lambda path=path: asyncio.run(drain(path))),
            cpu_s(lambda path=path: update(open_source(path).packets())),
        )
        commands_s[seconds] = spent[0]
        cells = (f"{s * 20 / seconds:.3f} ({peer * seconds / 20 / s:.1f}x)" for s in spent)
        rows.append((f"{seconds} s", *cells, round(costs[seconds].peak_mb)))
    header = (
        "input",
        "command",
        "`detect`",
        "`async for`",
        "`Detector.update`",
        "command's peak MB",
    )
    print_table("CPU ms per window, one face at 346x260, and times less than YuNet s", header, rows)
    ratio = peer * 600 / 20 / commands_s[600]
    verdict("10x less CPU through the command", ratio, ratio >= 10)
    growth = commands_s[600] / commands_s[60]
    verdict("ten times the input in at most eleven times the time", growth, growth <= 11)
    verdict("replay in under 400 MB", costs[600].peak_mb, costs[600].peak_mb < 400)
    verdict("replay 5x faster than real time", 600 / costs[600].wall_s, costs[600].wall_s <= 120)


def commands() -> None:
    path, video, out = (
        recording("one face", seconds=20),
        DATA / "eval" / "videos" / "foreman.mp4",
        folder(),
    )
    runs = {
        f"detect, 20 s, to {suffix}": ("detect", path, "-o", out / f"out{suffix}")
        for suffix in (".csv", ".jsonl", ".txt", ".npy", ".json", ".mp4", ".gif")
    }
    runs["info, 20 s"] = ("info", path)
    runs["crop, 6.8 s of 352x288"] = ("crop", video)
    runs["simulate, the same"] = ("simulate", video, "-o", out / "out.aedat4")
    runs["evaluate, the same"] = ("evaluate", video, "-o", out / "report")
    runs["train, 4 clips, from the shipped model"] = (
        "train",
        *sorted(DATA.glob("train/videos/grid_l*.mp4")),
        "--start-from",
        "default",
        "-o",
        out / "m.npz",
    )
    rows = [
        (name, *(f"{value:.1f}" for value in cost_of(*arguments)))
        for name, arguments in runs.items()
    ]
    print_table("Whole commands, start-up included", ("", "wall s", "CPU s", "peak MB"), rows)


def first_result_s(**environment: str) -> float:
    began = time.perf_counter()
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | environment,
    }
    with subprocess.Popen(command("detect", eventface.DEMO_RECORDING), **options) as run:
        run.stdout.readline()
        return time.perf_counter() - began


def start_up() -> None:
    help_s, warm_s = (
        min(cost_of("--help").wall_s for _ in range(3)),
        min(first_result_s() for _ in range(3)),
    )
    cold_s = first_result_s(NUMBA_CACHE_DIR=str(folder() / "cache"))
    verdict("--help within 0.3 s", help_s, help_s <= 0.3)
    verdict("first result within 1.5 s", warm_s, warm_s <= 1.5)
    verdict("first result within 20 s on the very first run", cold_s, cold_s <= 20)


def main() -> None:
    parts = {
        "scenes": scenes_and_sensors,
        "rates": rates_and_windows,
        "interfaces": interfaces,
        "commands": commands,
        "start-up": start_up,
        "counting": stages.counting_and_denoising,
    }
    names = chosen_parts(__doc__, list(parts))
    ours_ms(eventface.DEMO_RECORDING)  # loads the kernels
    for name in names:
        parts[name]()


if __name__ == "__main__":
    run(main)
