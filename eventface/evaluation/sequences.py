"""Labelled event streams, and what a detector made of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eventface.compute.boxes import iou_matrix
from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size
from eventface.core.results import Face, Result
from eventface.core.settings import SensorSettings, Settings
from eventface.datasets.items import Item
from eventface.datasets.label_times import nearest_window_end, on_clock_of, with_staggered_joined
from eventface.events.surface import STEP_US
from eventface.formats.labels import is_ignored, no_faces
from eventface.pipeline.detector import Detector
from eventface.simulation.footage import Shot, open_item
from eventface.simulation.record import film
from eventface.sources import Source, open_source

# The columns of a detection.
TRACK_ID, SCORE = 0, 5
BOX = slice(1, 5)
MATCH_IOU = 0.5
# The boxes of doubtful faces are rough, so less overlap excuses a detection.
IGNORED_IOU = 0.3


@dataclass(frozen=True)
class LabelledSequence:
    name: str
    simulated: bool
    size: Size
    face_free: bool
    play: Callable[[], Iterable[Any]]
    """Gives the same packets of events, or the same frames, each time."""
    labels: dict[int, np.ndarray] = field(default_factory=dict)
    """Faces by time on the events' clock. Complete once the sequence has been played."""
    damage: DamageLog = field(default_factory=DamageLog)
    """What playing it had to leave out."""
    unscored: str = ""
    """Which labels were left out, if any."""


@dataclass(frozen=True)
class Timestep:
    """One scored moment."""

    t_us: int
    truth: np.ndarray
    detections: np.ndarray


@dataclass(frozen=True)
class SequenceResult:
    sequence: LabelledSequence
    timesteps: list[Timestep]
    seconds: float


def sequence_of_footage(
    name: str, shots: Callable[[], Iterable[Shot]], sensor: SensorSettings, *, face_free: bool
) -> LabelledSequence:
    labels: dict[int, np.ndarray] = {}

    def play() -> Iterator[Events]:
        for part in film(shots(), sensor):
            if isinstance(part, Events):
                yield part
            elif part.faces is not None:
                labels[part.t_us] = part.faces

    return LabelledSequence(name, True, sensor.size, face_free, play, labels)


def sequence_of_item(
    item: Item, sensor: SensorSettings, settings: Settings | None = None
) -> LabelledSequence:
    """Videos and photos are filmed with `sensor`."""
    name = str(item.path)
    if item.kind != "recording":
        return sequence_of_footage(
            name, lambda: open_item(item, sensor.size), sensor, face_free=item.face_free
        )
    source = open_source(item.path, settings)
    return recorded_sequence(item, source, source.packets)


def recorded_sequence(
    item: Item, source: Source, play: Callable[[], Iterable[Any]]
) -> LabelledSequence:
    labels, outside_us = on_clock_of(source, item.labels)
    unscored = ""
    # Where damage has taken the events, the faces are missed. Otherwise they were never recorded.
    if outside_us and not source.damage:
        unscored = (
            f"{item.labels.path}: {len(outside_us)} of its {len(labels)} times lie outside "
            f"{item.path.name}, and were not scored"
        )
        for t_us in outside_us:
            del labels[t_us]
    labels = with_staggered_joined(labels, STEP_US)
    facts = (str(item.path), source.simulated, source.size, item.face_free)
    return LabelledSequence(*facts, play, labels, source.damage, unscored)


def in_memory(sequence: LabelledSequence) -> LabelledSequence:
    """Played once and kept, for running several detectors on the same events."""
    packets = list(sequence.play())
    return replace(sequence, play=lambda: packets)


def run_detector(sequence: LabelledSequence, detector: Detector) -> SequenceResult:
    results = [result for packet in sequence.play() for result in detector.process(packet)]
    sequence.damage.add(*detector.surface.faults())
    return pair_with_labels(sequence, results + detector.flush(), detector.settings.window_us)


def pair_with_labels(
    sequence: LabelledSequence, results: list[Result], window_us: int
) -> SequenceResult:
    """Each label meets the window that ends nearest to it. Face-free sequences count throughout."""
    by_end = {result.t_us: result.faces for result in results}
    labels = dict.fromkeys(by_end, no_faces()) if sequence.face_free else sequence.labels
    timesteps = [
        timestep_of(t_us, truth, by_end.get(nearest_window_end(t_us, window_us), ()))
        for t_us, truth in sorted(labels.items())
    ]
    return SequenceResult(sequence, timesteps, len(results) * window_us / 1e6)


def timestep_of(t_us: int, truth: np.ndarray, faces: Iterable[Face]) -> Timestep:
    """Without the ignored faces, and the detections that are on those alone."""
    rows = np.reshape([(f.track_id, f.x, f.y, f.w, f.h, f.score) for f in faces], (-1, SCORE + 1))
    if (ignored := is_ignored(truth)).any():
        table = overlaps(rows[:, BOX], truth[:, :4])
        is_right = table[:, ~ignored].max(1, initial=0) >= MATCH_IOU
        rows = rows[is_right | (table[:, ignored].max(1) < IGNORED_IOU)]
    return Timestep(t_us, truth[~ignored], rows)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return iou_matrix(np.ascontiguousarray(first, float), np.ascontiguousarray(second, float))
