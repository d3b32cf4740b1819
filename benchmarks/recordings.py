"""Simulated recordings of any length for the speed benchmarks, kept in the temporary folder."""

import functools
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.common import DATA
from eventface import SensorSettings
from eventface.core.events import Events, Size
from eventface.core.results import Frame
from eventface.datasets.items import find_items
from eventface.formats.aedat4.reader import SIMULATED_CAMERA
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.simulation.footage import Shot
from eventface.simulation.record import film
from eventface.sources import Source

SCENES = ("idle", "one face", "four faces", "moving camera")
DAVIS346 = (346, 260)
CLIP = "mead_W040"
# Scenes play forwards and back in this time, and then repeat.
CYCLE_US, FRAME_US = 4_000_000, 40_000


@functools.cache
def folder() -> Path:
    folder.kept = tempfile.TemporaryDirectory(prefix="eventface-benchmark-")
    return Path(folder.kept.name)


def _shots(scene: str, size: Size) -> list[Shot]:
    clips = find_items([DATA / "eval" / "videos"])
    clip = next(item for item in clips if item.path.stem == CLIP)
    if scene == "four faces":
        backdrop = find_items([DATA / "eval" / "no_face"])[2]
        shots = scenes.crowd(clips[1::11], backdrop, size, 2.2, 0, cross=False)
    else:
        shots = scenes.excerpt(clip, size, 2.2)
    forwards = list(scenes.with_moving_camera(shots) if scene == "moving camera" else shots)
    half = CYCLE_US // FRAME_US // 2
    order = [0] * (2 * half + 1) if scene == "idle" else [*range(half), *range(half, -1, -1)]
    return [Shot(n * FRAME_US, forwards[index].image, None) for n, index in enumerate(order)]


@functools.cache
def _cycle(scene: str, size: Size) -> list[Events | Frame]:
    parts = film(_shots(scene, size), SensorSettings(size=size))
    return [part if isinstance(part, Events) else Frame(part.t_us, part.image) for part in parts][
        :-1
    ]


def save(name: str, size: Size, parts: Iterator[Events | Frame], *, frames: bool = False) -> Path:
    path = folder() / f"{name}.aedat4"
    if not path.exists():
        with closing(Aedat4Writer(path, size, SIMULATED_CAMERA, frames=frames)) as writer:
            for part in parts:
                if frames or isinstance(part, Events):
                    writer.write(part)
    return path


def repeated(parts: list, period_us: int, seconds: float) -> Iterator[Events | Frame]:
    for shift_us in range(0, round(seconds * 1e6), period_us):
        for part in parts:
            if np.size(part.t_us) and np.max(part.t_us) + shift_us < seconds * 1e6:
                yield part._replace(t_us=part.t_us + shift_us)


def recording(
    scene: str, size: Size = DAVIS346, seconds: float = 40, *, frames: bool = False
) -> Path:
    name = f"{scene} {size[0]}x{size[1]} {seconds} s{' with frames' * frames}"
    return save(name, size, repeated(_cycle(scene, size), CYCLE_US, seconds), frames=frames)


def looped(source: Source, name: str, seconds: float) -> Path:
    packets = list(source.packets())
    start_us = packets[0].t_us[0]
    packets = [events._replace(t_us=events.t_us - start_us) for events in packets]
    return save(name, source.size, repeated(packets, int(packets[-1].t_us[-1]) + 1, seconds))
