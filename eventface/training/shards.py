"""Scenes staged in other processes, and kept on disk in shards for the next run."""

import functools
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import joblib
import numpy as np

from eventface.compute.source_stamp import source_stamp
from eventface.datasets.items import Item
from eventface.formats.outputs import naming
from eventface.training.examples import Example, Examples
from eventface.training.staging.library import Library

SCENES_PER_SHARD = 250
Camera = Callable[[Library, np.random.Generator], list[Example]]
"""Stages one scene, and gives its examples."""


@dataclass(frozen=True)
class Shards:
    """The same files, seed and code give the same shards, and more scenes only add to them."""

    camera: Camera
    library: Path
    folder: Path
    seed: int

    def each[Outcome](
        self, scenes: int, job: Callable[[Path, np.random.Generator], Outcome]
    ) -> Iterator[Outcome]:
        """What `job` makes of each shard, in order. The work goes on while the caller does."""
        sizes = np.diff([*range(0, scenes, SCENES_PER_SHARD), scenes]).tolist()
        jobs = -1 if len(sizes) > 1 else 1
        parallel = joblib.Parallel(jobs, return_as="generator", pre_dispatch="all", batch_size=1)
        return parallel(joblib.delayed(self._work)(*shard, job) for shard in enumerate(sizes))

    def examples(self, scenes: int) -> list[Example]:
        paths = self.each(scenes, lambda path, _: path)
        return [example for path in paths for example in Examples.load(path).each()]

    def _work[Outcome](
        self, number: int, scenes: int, job: Callable[[Path, np.random.Generator], Outcome]
    ) -> Outcome:
        path = self.folder / f"{number}-{scenes}.examples"
        staging, working = np.random.default_rng([self.seed, number]).spawn(2)
        if not path.exists():
            library = _read_library(self.library)
            examples = [one for _ in range(scenes) for one in self.camera(library, staging)]
            Examples.of(examples).save(path)
        return job(path, working)


def count_shards(scenes: int) -> int:
    return -(-scenes // SCENES_PER_SHARD)


def digest_of(items: Sequence[Item], *more: object) -> str:
    """Of the files' names, contents and labels."""
    digest = hashlib.sha256(repr(more).encode())
    for item in items:
        with naming(item.path), item.path.open("rb") as file:
            digest.update(
                os.fsencode(item.path.name) + hashlib.file_digest(file, "sha256").digest()
            )
        for key, faces in item.labels.faces.items():
            digest.update(str(key).encode() + faces.tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def open_shards(
    camera: Camera, library: Library, items: Sequence[Item], folder: Path, seed: int
) -> Iterator[Shards]:
    footage = [item for item in items if item.kind != "recording"]
    folder /= digest_of(footage, seed, source_stamp(Path(camera.__code__.co_filename)))
    with tempfile.TemporaryDirectory() as shared, naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with (path := Path(shared, "library")).open("wb") as file:
            pickle.dump(library, file)
        try:
            yield Shards(camera, path, folder, seed)
        finally:
            _read_library.cache_clear()


@functools.lru_cache(maxsize=1)
def _read_library(path: Path) -> Library:
    cv2.setNumThreads(1)
    with path.open("rb") as file:
        return pickle.load(file)
