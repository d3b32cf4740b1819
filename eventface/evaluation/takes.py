"""Labelled event streams, and what a detector made of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from eventface.dataset import Item
from eventface.detector import Detector
from eventface.errors import DamagedInputError
from eventface.events.arrays import Events, Size
from eventface.labels import no_faces
from eventface.results import Result
from eventface.settings import SensorSettings, Settings
from eventface.simulation.footage import Shot, open_item
from eventface.simulation.record import film
from eventface.sources import open_source
from eventface.sources.span import first_time_us

# The columns of a detection.
TRACK_ID, SCORE = 0, 5
BOX = slice(1, 5)


@dataclass(frozen=True)
class Take:
    name: str
    simulated: bool
    size: Size
    face_free: bool
    play: Callable[[], Iterable[Events]]
    """Gives the same packets each time."""
    labels: dict[int, np.ndarray] = field(default_factory=dict)
    """Faces by time on the events' clock. Complete once the take has been played."""
    damage: set[str] = field(default_factory=set)
    """What playing it had to leave out."""


@dataclass(frozen=True)
class Look:
    """One scored moment."""

    t_us: int
    truth: np.ndarray
    detections: np.ndarray


@dataclass(frozen=True)
class Run:
    take: Take
    looks: list[Look]
    seconds: float


def take_of_footage(
    name: str, shots: Callable[[], Iterable[Shot]], sensor: SensorSettings, *, face_free: bool
) -> Take:
    labels: dict[int, np.ndarray] = {}

    def play() -> Iterator[Events]:
        for part in film(shots(), sensor):
            if isinstance(part, Events):
                yield part
            elif part.faces is not None:
                labels[part.t_us] = part.faces

    return Take(name, True, sensor.size, face_free, play, labels)


def take_of_item(item: Item, sensor: SensorSettings, settings: Settings | None = None) -> Take:
    """Videos and photos are filmed with `sensor`."""
    name = str(item.path)
    if item.kind != "recording":
        return take_of_footage(
            name, lambda: open_item(item, sensor.size), sensor, face_free=item.face_free
        )
    source = open_source(item.path, settings)
    offset_us = first_time_us(source) if item.labels.key == "since_start_us" else 0
    labels = {t_us + offset_us: faces for t_us, faces in item.labels.faces.items()}
    damage: set[str] = set()

    def play() -> Iterator[Events]:
        try:
            yield from source.packets()
        except DamagedInputError as error:
            damage.add(str(error))

    return Take(name, source.simulated, source.size, item.face_free, play, labels, damage)


def in_memory(take: Take) -> Take:
    """Played once and kept, for running several detectors on the same events."""
    packets = list(take.play())
    return replace(take, play=lambda: packets)


def run_detector(take: Take, detector: Detector) -> Run:
    results = [result for packet in take.play() for result in detector.feed(packet)]
    return pair_with_labels(take, results + detector.flush(), detector.settings.window_us)


def nearest_window_end(t_us: int, window_us: int) -> int:
    return (t_us + window_us // 2) // window_us * window_us


def pair_with_labels(take: Take, results: list[Result], window_us: int) -> Run:
    """Each label meets the window that ends nearest to it. Face-free takes count throughout."""
    by_end = {
        result.t_us: np.reshape(
            [(f.track_id, f.x, f.y, f.w, f.h, f.score) for f in result.faces], (-1, SCORE + 1)
        )
        for result in results
    }
    labels = dict.fromkeys(by_end, no_faces()) if take.face_free else take.labels
    looks = []
    for t_us, truth in sorted(labels.items()):
        found = by_end.get(nearest_window_end(t_us, window_us), np.empty((0, SCORE + 1)))
        looks.append(Look(t_us, truth, found))
    return Run(take, looks, len(results) * window_us / 1e6)
