"""What the benchmarks share: the data folder, worker processes and tables."""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from eventface import TrainingSettings
from eventface.datasets.items import Item, find_items
from eventface.training.split import split_by_file

SHARED = Path(os.environ.get("EVENTFACE_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"
_missed: list[str] = []


def chosen_parts(description: str | None, parts: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)}")
    wanted = parser.parse_args().parts or list(parts)
    if unknown := set(wanted) - set(parts):
        parser.error(f"no part named {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error(f"{DATA} is missing; set EVENTFACE_SHARED to the folder that holds data/")
    cv2.setNumThreads(1)
    return wanted


def training_split() -> tuple[list[Item], list[Item]]:
    """What the shipped models learnt from, and what was held out."""
    settings = TrainingSettings()
    rng = np.random.default_rng(settings.seed)
    return split_by_file(find_items(DATA / "train"), settings.validation, rng)


def in_parallel(job: Callable[[Any], Any], inputs: Iterable[Any]) -> list[Any]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, context, cv2.setNumThreads, (1,)) as pool:
        return list(pool.map(job, inputs))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


def verdict(target: str, measured: float, met: bool) -> None:
    if not met:
        _missed.append(target)
    print(f"{'met   ' if met else 'MISSED'} {target}: {measured:.3f}", flush=True)


def run(main: Callable[[], None]) -> None:
    """Exit with 1 if a target was missed."""
    _missed.clear()
    main()
    if _missed:
        sys.exit(f"Missed: {'; '.join(_missed)}")


def each_ms(steps: Iterable, most: int | None = None) -> np.ndarray:
    """The CPU time of each step."""
    times = [time.thread_time()]
    times += [time.thread_time() for _ in itertools.islice(steps, most)]
    return np.diff(times) * 1e3


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "eventface", *map(str, arguments)]


def cost_of(*arguments: object) -> Cost:
    """Of one run of the command. A small launcher starts it, as peak memory is inherited."""
    launcher = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "null = subprocess.DEVNULL;"
        "subprocess.run(sys.argv[1:], check=True, stdout=null, stderr=null);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)"
    )
    printed = subprocess.check_output([sys.executable, "-c", launcher, *command(*arguments)])
    return Cost(*map(float, printed.split()))
