"""Threads for training. The kernels release the GIL, and no result depends on the thread count."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from eventface.core.progress import Progress

_MOST_THREADS = 8


@dataclass(frozen=True)
class Workers:
    pool: ThreadPoolExecutor
    progress: Progress

    def each[Outcome](
        self,
        stage: str,
        job: Callable[[int, np.random.Generator], Outcome],
        count: int,
        rng: np.random.Generator,
    ) -> list[Outcome]:
        """Run `job` for each index, each with a random stream of its own."""
        seed = int(rng.integers(2**62))
        outcomes = []
        for outcome in self.pool.map(
            lambda index: job(index, np.random.default_rng([seed, index])), range(count)
        ):
            outcomes.append(outcome)
            self.progress(stage, len(outcomes), count)
        return outcomes


@contextmanager
def start_workers(progress: Progress) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        with threadpool_limits(1):
            yield Workers(pool, progress)
    finally:
        pool.shutdown(cancel_futures=True)
