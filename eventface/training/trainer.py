"""The parts of a training: networks, calibration and embedding."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from eventface.compute.model_file import Training
from eventface.core.errors import EventfaceError
from eventface.core.settings import SensorSettings, TrainingSettings
from eventface.datasets.items import Item
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters
from eventface.evaluation.sequences import in_memory, sequence_of_item
from eventface.frames.backbone import Backbone
from eventface.training import paper
from eventface.training.boost import train_cascade
from eventface.training.calibrate import FEWEST_OF_A_CLASS, calibrate
from eventface.training.embed import event_viewer, fit_embedding, frame_viewer
from eventface.training.examples import Example
from eventface.training.pictures import photographed_scene
from eventface.training.recordings import cut_snapshots
from eventface.training.resume import SavedState
from eventface.training.shards import Camera, Shards, open_shards
from eventface.training.snapshots import filmed_scene
from eventface.training.staging.library import Library, load_library
from eventface.training.workers import Workers

# More scenes and steps than this for each file would only repeat it.
SCENES_PER_FILE, MOST_SCENES = 300, 100_000
SCENES_PER_STEP, FEWEST_STEPS = 3, 300
CASCADE_SCENES, CALIBRATION_SCENES = 20_000, 4_000
MOST_RECORDED_SNAPSHOTS = 20_000
# Going on from a model takes small steps, so that it keeps what it knows.
FINE_TUNING_RATE, FINE_TUNING_BATCH, BATCH = 0.03, 64, 256
FEWEST_FACES = 10
FILTERS = 32
_RECORDING, _BOOSTING, _CALIBRATING, _EMBEDDING = range(4)


class Trainer:
    """Each part has a random stream of its own, and so does not depend on what ran before it."""

    def __init__(
        self, items: Sequence[Item], settings: TrainingSettings, folder: Path, workers: Workers
    ) -> None:
        self._items, self._settings, self._folder, self._workers = items, settings, folder, workers
        self._scenes = settings.scenes or min(SCENES_PER_FILE * len(items), MOST_SCENES)

    def networks(
        self, start: Model | Backbone | None, saved: SavedState, so_far: Model | Backbone | None
    ) -> Iterator[Model | Backbone]:
        """The model so far, now and then. An interrupted run has left a state, and a model."""
        import torch

        from eventface.training import event_networks, frame_networks
        from eventface.training.fit import Plan

        settings = self._settings
        steps = settings.steps or max(self._scenes // SCENES_PER_STEP, FEWEST_STEPS)
        rate, batch = (FINE_TUNING_RATE, FINE_TUNING_BATCH) if start else (1, BATCH)
        effort = self._scenes, steps, settings.batch or batch
        plan = Plan(*effort, settings.teacher, rate, self._workers.progress, saved)
        torch.manual_seed(settings.seed)
        if settings.preset == "frames":
            if not self._library.people or start:
                raise EventfaceError(
                    "the frames preset learns from nothing, on photos or videos of faces"
                )
            with self._shards(photographed_scene, self._items) as shards:
                yield from frame_networks.learn(shards, plan)
            return
        assert not isinstance(start, Backbone)
        if start and isinstance(start.stage3, PaperFilters):
            raise EventfaceError(
                f"{settings.start_from}: a model of the paper preset has no layers"
            )
        record: Training = {"seed": settings.seed, "files": len(self._items)}
        record |= {"scenes": plan.scenes, "steps": steps, "batch": plan.batch}
        recorded = self._recorded(self._items)
        if not self._library.people:
            _check_faces(recorded)
        # They are repeated up to about a third of all, or simulated ones would drown them.
        repeated = recorded * max(round(self._scenes / max(len(recorded), 1)), 1)
        with self._shards(filmed_scene, self._items) as shards:
            if isinstance(so_far, Model):
                start = start or Model(so_far.cascade, (), ())
            begun = replace(start or self._cascade_alone(shards, recorded), training=record)
            yield from event_networks.learn(begun, shards, repeated, plan)

    def _cascade_alone(self, shards: Shards, recorded: list[Example]) -> Model:
        snapshots = shards.examples(min(self._scenes, CASCADE_SCENES)) + recorded
        _check_faces(snapshots)
        filters = self._settings.filters or FILTERS
        return Model(train_cascade(snapshots, filters, self._workers, self._rng(_BOOSTING)), (), ())

    def calibrated(self, model: Model | Backbone, held_out: Sequence[Item]) -> Model | Backbone:
        """Where the data are too few to tell, the model keeps the calibration that it has."""
        items = held_out if any(not item.face_free for item in held_out) else self._items
        calibration, is_backbone = None, isinstance(model, Backbone)
        if model.calibration and not isinstance(getattr(model, "stage3", None), PaperFilters):
            with self._shards(photographed_scene if is_backbone else filmed_scene, items) as shards:
                examples = shards.examples(min(self._scenes, CALIBRATION_SCENES))
            examples += [] if is_backbone else self._recorded(items)
            calibration = calibrate(model, examples, self._workers, self._rng(_CALIBRATING))
        if calibration is None and self._settings.preset == "calibration":
            raise EventfaceError(
                "calibration needs a network that finds faces, and data in which it finds "
                f"{FEWEST_OF_A_CLASS} faces and as many other things"
            )
        return replace(model, calibration=calibration) if calibration else model

    def embedded(self, model: Model | Backbone) -> Model | Backbone:
        """A model keeps the embedding that it has, which will have seen more people than these."""
        if model.embedding:
            return model
        view = frame_viewer(model) if isinstance(model, Backbone) else event_viewer(model)
        rng = self._rng(_EMBEDDING)
        embedding = fit_embedding(view, self._library, self._scenes, self._workers, rng)
        return replace(model, embedding=embedding)

    def paper_model(self, start: Model) -> Model:
        """The paper takes its candidate regions as given. Here `start` finds them."""
        moving = [item for item in self._items if item.kind != "photo"]

        def cut(index: int, rng: np.random.Generator) -> list[paper.Sample]:
            sequence = in_memory(sequence_of_item(moving[index], SensorSettings()))
            return list(paper.samples(sequence, rng))

        rng = self._rng(_RECORDING)
        clips = self._workers.each("Cutting out count matrices", cut, len(moving), rng)
        learners = paper.fit_paper_filters(clips, self._settings.filters or paper.ROUNDS)
        record: Training = {"seed": self._settings.seed, "files": len(moving)}
        return Model(start.cascade, start.stage2, learners, training=record)

    @cached_property
    def _library(self) -> Library:
        return load_library(self._items, self._workers)

    def _rng(self, part: int) -> np.random.Generator:
        return np.random.default_rng(self._settings.seed).spawn(part + 1)[part]

    def _shards(self, camera: Camera, items: Sequence[Item]) -> AbstractContextManager[Shards]:
        library = self._library if items is self._items else load_library(items, self._workers)
        return open_shards(camera, library, items, self._folder, self._settings.seed)

    def _recorded(self, items: Sequence[Item]) -> list[Example]:
        recordings = [item for item in items if item.kind == "recording"]

        def cut(index: int, rng: np.random.Generator) -> list[Example]:
            sequence = sequence_of_item(recordings[index], SensorSettings())
            snapshots = cut_snapshots(sequence, MOST_RECORDED_SNAPSHOTS // len(recordings) + 1, rng)
            if sequence.damage:  # Its labels would go on where its events are missing.
                raise EventfaceError(f"{sequence.damage}; leave it out of the training data")
            return snapshots

        parts = self._workers.each(
            "Reading recordings", cut, len(recordings), self._rng(_RECORDING)
        )
        return [snapshot for part in parts for snapshot in part]


def _check_faces(snapshots: Sequence[Example]) -> None:
    if sum(len(snapshot.faces) for snapshot in snapshots) < FEWEST_FACES:
        raise EventfaceError(
            f"the training data gave fewer than {FEWEST_FACES} views of a face with events on it; "
            "check that the labels' times and boxes match the recordings"
        )
