"""Labelled videos, photos and recordings as the frame branch sees them: at their own size."""

from collections.abc import Iterator

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError
from eventface.core.orient import on_sensor
from eventface.core.results import Frame
from eventface.core.settings import Settings
from eventface.datasets.items import Item, labelled_frames
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    recorded_sequence,
    timestep_of,
)
from eventface.formats.labels import no_faces
from eventface.formats.pictures import read_photo
from eventface.frames.detector import FrameDetector
from eventface.pipeline.frame_branch import track_frames
from eventface.sources import open_source
from eventface.sources.footage import PHOTO_PERIOD_US

# A recording's label meets the nearest frame, if one lies this near.
NEAREST_US = 25_000


def frame_sequence(item: Item, settings: Settings) -> LabelledSequence:
    if item.kind == "recording":
        source = open_source(item.path, settings)
        if not source.has_frames:
            raise EventfaceError(f"{item.path}: it holds no frames")
        return recorded_sequence(
            item, source, lambda: (on_sensor(frame, source.size) for frame in source.frames())
        )
    labels: dict[int, np.ndarray] = {}
    damage = DamageLog(str(item.path))
    photo = read_photo(item.path, colour=True) if item.kind == "photo" else None

    def play() -> Iterator[Frame]:
        if photo is not None:
            pictures = iter([(0, photo, item.labels.faces.get(None))])
        else:
            pictures = labelled_frames(item, damage, "rgb24")
        for t_us, image, faces in pictures:
            if faces is not None:
                labels[t_us] = faces
            yield Frame(t_us, image)

    size = next(play()).image.shape[1::-1]
    return LabelledSequence(str(item.path), False, size, item.face_free, play, labels, damage)


def run_frames(
    sequence: LabelledSequence, settings: Settings, detector: FrameDetector | None = None
) -> SequenceResult:
    results = list(track_frames(sequence.play(), settings, detector))
    times_us = np.array([result.t_us for result in results])
    labels = dict.fromkeys(times_us.tolist(), no_faces()) if sequence.face_free else sequence.labels
    order, timesteps = np.argsort(times_us), []
    middles_us = (times_us[order][1:] + times_us[order][:-1]) / 2
    for t_us, truth in sorted(labels.items()) if results else ():
        nearest = results[order[np.searchsorted(middles_us, t_us)]]
        if abs(nearest.t_us - t_us) <= NEAREST_US:
            timesteps.append(timestep_of(nearest.t_us, truth, nearest.faces))
    if not timesteps and not sequence.face_free:
        raise EventfaceError(
            f"{sequence.name}: none of its labels lies within {NEAREST_US // 1000} ms of a frame"
        )
    period_us = np.median(np.diff(times_us)) if len(results) > 1 else PHOTO_PERIOD_US
    return SequenceResult(sequence, timesteps, float(len(results) * period_us / 1e6))
