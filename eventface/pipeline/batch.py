"""Working through a folder of recordings, in local processes or on a Dask cluster."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from eventface.core.errors import EventfaceError
from eventface.pipeline.jobs import Job, Outcome, run_job

SCHEDULER_TIMEOUT_S = 10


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
