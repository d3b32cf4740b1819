"""Working through a folder of recordings, in local processes or on a Dask cluster."""

import glob
import json
import multiprocessing
import os
import queue
import signal
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from eventface.errors import DamagedInputError, EventfaceError
from eventface.outputs import check_outputs, naming, whole_file
from eventface.settings import Settings
from eventface.sources import find_recordings

Status = Literal["done", "done before", "damaged", "failed"]
SCHEDULER_TIMEOUT_S = 10


@dataclass(frozen=True)
class Job:
    recording: Path
    output: Path
    settings: Settings
    overwrite: bool

    @property
    def receipt(self) -> Path:
        """Says which input and settings the output came from, so that a rerun can trust it."""
        return self.output.with_name(f".{self.output.name}.receipt")


@dataclass(frozen=True)
class Outcome:
    recording: Path
    status: Status
    message: str = ""


def plan_jobs(
    folder: Path, out: Path, suffix: str, settings: Settings, *, overwrite: bool
) -> list[Job]:
    """Results mirror the folder's tree. The largest recordings come first, to share out evenly."""
    folder, out = folder.resolve(), out.resolve()
    recordings = [
        path
        for path in find_recordings(folder)
        if not path.with_name(f".{path.name}.receipt").exists()
    ]
    if not recordings:
        raise EventfaceError(f"{folder}: no recording here")
    stems = Counter(path.with_suffix("") for path in recordings)
    ending = "_bbox.npy" if suffix == ".npy" else suffix
    jobs = []
    for path in sorted(recordings, key=lambda path: -path.stat().st_size):
        is_unique = stems[path.with_suffix("")] == 1 and (out != folder or path.suffix != suffix)
        name = (path.stem if is_unique else path.name) + ending
        jobs.append(Job(path, out / path.relative_to(folder).with_name(name), settings, overwrite))
    return jobs


def run_job(job: Job) -> Outcome:
    try:
        with naming(job.recording):
            stat = job.recording.stat()
        origin = [stat.st_size, stat.st_mtime_ns, job.settings.model_dump(mode="json")]
        with naming(job.output):
            job.output.parent.mkdir(parents=True, exist_ok=True)
            if not job.overwrite and job.output.exists() and job.receipt.exists():
                receipt = json.loads(job.receipt.read_text())
                if receipt["origin"] == origin:
                    damage = receipt["damage"]
                    return Outcome(job.recording, "damaged" if damage else "done before", damage)
            check_outputs([job.output], [job.recording], overwrite=job.overwrite)
            for abandoned in job.output.parent.glob(
                f".{glob.escape(job.output.stem)}.[0-9]*.partial*"
            ):
                if abandoned.name.rsplit(".", 3)[0] == f".{job.output.stem}":
                    abandoned.unlink(missing_ok=True)
        with whole_file(job.output) as partial:
            damage = _detect_into(job, partial)
            job.output.unlink(
                missing_ok=True
            )  # The new receipt must never vouch for the old result.
            with whole_file(job.receipt) as receipt_file:
                receipt_file.write_text(json.dumps({"origin": origin, "damage": damage}))
        return Outcome(job.recording, "damaged" if damage else "done", damage)
    except EventfaceError as error:
        return Outcome(job.recording, "failed", str(error))
    except Exception as error:
        return Outcome(job.recording, "failed", f"{job.recording}: {error!r}")


def _detect_into(job: Job, path: Path) -> str:
    from eventface.pipeline import detect
    from eventface.sinks import FileSink, needs_pictures

    detection = detect(job.recording, job.settings, pictures=needs_pictures(path)).open()
    with closing(FileSink(path, detection.scene)) as sink:
        try:
            for result in detection:
                sink.write(result)
        except DamagedInputError as error:
            return str(error)
    return ""


def run_locally(jobs: Sequence[Job], processes: int) -> Iterator[Outcome]:
    """Each process has a pool to itself, so that one that dies takes only its own file along."""
    waiting = iter(list(jobs))
    outcomes: queue.SimpleQueue[Outcome] = queue.SimpleQueue()
    context, abandoned = multiprocessing.get_context("spawn"), threading.Event()

    def work() -> None:
        pool = None
        for job in waiting:
            pool = pool or ProcessPoolExecutor(1, context, _follow_parent)
            try:
                outcomes.put(pool.submit(run_job, job).result())
            except BrokenProcessPool:
                outcomes.put(Outcome(job.recording, "failed", f"{job.recording}: its worker died"))
                pool = None
            if abandoned.is_set():
                break
        if pool:
            pool.shutdown()

    threads = [threading.Thread(target=work) for _ in range(min(processes, len(jobs)))]
    earlier = set(multiprocessing.active_children())
    try:
        for thread in threads:
            thread.start()
        for _ in jobs:
            yield outcomes.get()
    finally:
        abandoned.set()
        while any(thread.is_alive() for thread in threads):
            for child in set(multiprocessing.active_children()) - earlier:
                child.kill()
            next((thread for thread in threads if thread.is_alive()), threads[0]).join(0.05)


def _follow_parent() -> None:
    """A worker ends with its parent, however that ends."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[Outcome]:
    """The workers need eventface, and the same paths to the files."""
    try:
        import distributed
    except ImportError as error:
        raise EventfaceError("--scheduler needs Dask: pip install distributed") from error
    try:
        client = distributed.Client(address, timeout=SCHEDULER_TIMEOUT_S)
    except (OSError, ValueError) as error:
        raise EventfaceError(f"{address}: no Dask scheduler answers there") from error
    with client:
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures):
            try:
                yield future.result()
            except Exception as error:
                recording = futures[future].recording
                yield Outcome(recording, "failed", f"{recording}: {str(error).splitlines()[0]}")
