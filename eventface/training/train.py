"""Training a model from labelled photos, videos and recordings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from eventface.compute.layers import Layer
from eventface.compute.model_file import Training, reading_model
from eventface.core.bundled import DEFAULT_MODEL
from eventface.core.errors import EventfaceError
from eventface.core.progress import Progress, silent
from eventface.core.settings import SensorSettings, Settings, TrainingSettings
from eventface.datasets.items import Item, Paths, find_items
from eventface.detection.model import Model, load_model, model_of
from eventface.detection.paper import PaperFilters
from eventface.evaluation.evaluate import Evaluation, evaluate_items
from eventface.evaluation.sequences import in_memory, sequence_of_item
from eventface.events.decay import PLANES
from eventface.events.patches import PATCH, STAGE2_PATCH
from eventface.formats.outputs import check_outputs, whole_file
from eventface.frames.backbone import Backbone, backbone_of
from eventface.training import joint, paper
from eventface.training.backbone import photographed, train_backbone
from eventface.training.boost import train_cascade
from eventface.training.calibrate import FEWEST_OF_A_CLASS, calibrate, event_scorer, frame_scorer
from eventface.training.embed import event_viewer, fit_embedding, frame_viewer
from eventface.training.library import Library, load_library
from eventface.training.recordings import cut_snapshots
from eventface.training.scenes import stage_scene
from eventface.training.snapshots import Snapshot, film, random_sensor
from eventface.training.workers import Workers, start_workers

# More scenes and steps than this for each file would only repeat it.
SCENES_PER_FILE, MOST_SCENES = 300, 100_000
SCENES_PER_STEP, FEWEST_STEPS = 3, 300
# Scenes are filmed afresh for each round, which keeps the memory in use to about 5 GB.
SCENES_PER_ROUND = 35_000
MOST_RECORDED_SNAPSHOTS = 40_000
# Recorded snapshots are repeated up to this share of all, or simulated ones would drown them.
RECORDED_SHARE = 1 / 3
# Going on from a model takes small steps, so that it keeps what it knows.
FINE_TUNING_RATE = joint.LEARNING_RATE / 20
MOST_VALIDATION_PHOTOS = 40
CALIBRATION_SCENES = 4_000
FEWEST_FACES = 10
FILTERS = 32


def train(
    data: Paths,
    output: str | Path,
    settings: TrainingSettings | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Evaluation | None:
    """Train a model and write it. Until it is done, OUTPUT's `.checkpoint.npz` holds it so far.

    Args:
        data: Labelled recordings, videos and photos, or folders of them.
        output: The .npz file to write.
        settings: What to train, and for how long.
        overwrite: Whether that file may exist already.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The evaluation on the files that were held out, or None if none was.

    Example:
        train("data", "mine.npz", TrainingSettings(start_from="default"))
    """
    settings, output = settings or TrainingSettings(), Path(output)
    start: Model | Backbone | None = None
    if settings.start_from is not None:
        start = _load(DEFAULT_MODEL if settings.start_from == "default" else settings.start_from)
    if isinstance(start, Backbone) and settings.preset != "calibration":
        raise EventfaceError(f"{settings.start_from}: a backbone can only be calibrated")
    items = find_items(data)
    checkpoint = output.with_suffix(".checkpoint.npz")
    check_outputs([output, checkpoint], [item.path for item in items], overwrite=overwrite)
    if all(item.face_free for item in items):
        raise EventfaceError("the training data hold no labelled face")
    rng = np.random.default_rng(settings.seed)
    learning, held_out = split_by_file(items, settings.validation, rng)

    with start_workers(progress) as workers:
        model: Model | Backbone
        if settings.preset == "paper":
            assert not isinstance(start, Backbone)
            model = _fit_paper(learning, start or load_model(), settings, workers, rng)
        else:
            if settings.preset == "calibration":
                learning, held_out = items, []
            library = load_library(learning, progress)
            model = _fit_networks(learning, library, start, settings, workers, rng, checkpoint)
            if any(not item.face_free for item in held_out):
                unseen = held_out, load_library(held_out, progress)
            else:
                unseen = learning, library
            model = _calibrated(model, *unseen, settings, workers, rng)
            model = _embedded(model, library, _effort(learning, settings)[0], workers, rng)
    _save(model, output)
    checkpoint.unlink(missing_ok=True)
    if not held_out:
        return None
    photos = [item for item in held_out if item.kind == "photo"]
    chosen = [item for item in held_out if item.kind != "photo"]
    chosen += photos[:: math.ceil(len(photos) / MOST_VALIDATION_PHOTOS) or 1]
    if isinstance(model, Backbone):
        chosen = [item for item in chosen if item.kind != "recording"]
        trained = Settings(backbone=output, branch="frames")
    else:
        trained = Settings(model=output)
    return evaluate_items(chosen, trained, progress=progress)


def _load(path: Path) -> Model | Backbone:
    with reading_model(path) as file:
        return model_of(file) if file.metadata.branch == "events" else backbone_of(file)


def _fit_networks(
    items: Sequence[Item],
    library: Library,
    start: Model | Backbone | None,
    settings: TrainingSettings,
    workers: Workers,
    rng: np.random.Generator,
    checkpoint: Path,
) -> Model | Backbone:
    if settings.preset == "calibration":
        return start or load_model()
    if settings.preset == "default":
        assert not isinstance(start, Backbone)
        return _fit_default(items, library, start, settings, workers, rng, checkpoint)
    if not library.portraits or start:
        raise EventfaceError("the frames preset learns from nothing, on photos or videos of faces")
    keep = partial(_save, path=checkpoint)
    return train_backbone(library, *_effort(items, settings), workers, rng, keep)


def _calibrated(
    model: Model | Backbone,
    items: Sequence[Item],
    library: Library,
    settings: TrainingSettings,
    workers: Workers,
    rng: np.random.Generator,
) -> Model | Backbone:
    """Where the data are too few to tell, the model keeps the calibration that it has."""
    calibration, scenes = None, min(_effort(items, settings)[0], CALIBRATION_SCENES)
    if isinstance(model, Backbone):
        if model.calibration and library.portraits:
            pictures = photographed(library, scenes, workers, rng)
            calibration = calibrate(frame_scorer(model), pictures, workers, rng)
    elif not isinstance(model.stage3, PaperFilters):
        snapshots = _recorded(items, workers, rng) + _filmed(library, scenes, workers, rng)
        calibration = calibrate(event_scorer(model), snapshots, workers, rng)
    if calibration is None and settings.preset == "calibration":
        raise EventfaceError(
            "calibration needs a network that finds faces, and data in which it finds "
            f"{FEWEST_OF_A_CLASS} faces and as many other things"
        )
    return replace(model, calibration=calibration) if calibration else model


def _embedded(
    model: Model | Backbone,
    library: Library,
    scenes: int,
    workers: Workers,
    rng: np.random.Generator,
) -> Model | Backbone:
    """A model keeps the embedding that it has, which will have seen more people than these."""
    if model.embedding:
        return model
    view = frame_viewer(model) if isinstance(model, Backbone) else event_viewer(model)
    return replace(model, embedding=fit_embedding(view, library, scenes, workers, rng))


def _effort(items: Sequence[Item], settings: TrainingSettings) -> tuple[int, int]:
    scenes = settings.scenes or min(SCENES_PER_FILE * len(items), MOST_SCENES)
    return scenes, settings.steps or max(scenes // SCENES_PER_STEP, FEWEST_STEPS)


def _fit_default(
    items: Sequence[Item],
    library: Library,
    start: Model | None,
    settings: TrainingSettings,
    workers: Workers,
    rng: np.random.Generator,
    checkpoint: Path,
) -> Model:
    if start and isinstance(start.stage3, PaperFilters):
        raise EventfaceError(f"{settings.start_from}: a model of the paper preset has no layers")
    scenes, steps = _effort(items, settings)
    rounds = math.ceil(scenes / SCENES_PER_ROUND)
    recorded = _recorded(items, workers, rng)
    model, stages = None, []
    for number in range(1, rounds + 1):
        snapshots = _with_scenes(recorded, library, scenes // rounds, workers, rng)
        if model is None:
            record = {"seed": settings.seed, "files": len(items), "scenes": scenes, "steps": steps}
            begun = start or _new_model(snapshots, settings.filters or FILTERS, workers, rng)
            model = replace(begun, training=dict(record))
            rate = FINE_TUNING_RATE if start else joint.LEARNING_RATE
            for layers, side in ((model.stage2, STAGE2_PATCH), (model.stage3, PATCH)):
                network = joint.EventStage(cast(Sequence[Layer], layers), side, model.cascade)
                stages.append((joint.JointFit(network, steps, rate, workers), network.propose))
        for fit, propose in stages:
            for _ in fit.run_until(steps * number // rounds, snapshots, propose, rng):
                _save(model, checkpoint)
        del snapshots
    assert model is not None
    return model


def _new_model(
    snapshots: Sequence[Snapshot], filters: int, workers: Workers, rng: np.random.Generator
) -> Model:
    """A trained cascade, before layers that know nothing yet."""
    cascade = train_cascade(snapshots, filters, workers, rng)
    stage2, stage3 = (
        tuple(joint.random_layers(PLANES, shapes, rng))
        for shapes in (joint.STAGE2_SHAPES, joint.SHAPES)
    )
    return Model(cascade, stage2, stage3)


def _fit_paper(
    items: Sequence[Item],
    start: Model,
    settings: TrainingSettings,
    workers: Workers,
    rng: np.random.Generator,
) -> Model:
    """The paper takes its candidate regions as given. Here the cascade of `start` proposes them."""
    moving = [item for item in items if item.kind != "photo"]

    def cut(index: int, rng: np.random.Generator) -> list[paper.Sample]:
        return list(
            paper.samples(in_memory(sequence_of_item(moving[index], SensorSettings())), rng)
        )

    clips = workers.each("Cutting out count matrices", cut, len(moving), rng)
    learners = paper.fit_paper_filters(clips, settings.filters or paper.ROUNDS)
    record: Training = {"seed": settings.seed, "files": len(moving)}
    return Model(start.cascade, start.stage2, learners, training=record)


def split_by_file(
    items: Sequence[Item], share: float, rng: np.random.Generator
) -> tuple[list[Item], list[Item]]:
    """Files to learn from, and files held out: that share of each kind, with faces and without."""
    held: set[int] = set()
    for group in sorted({(item.kind, item.face_free) for item in items}):
        members = [i for i, item in enumerate(items) if (item.kind, item.face_free) == group]
        count = min(math.ceil(share * len(members)), len(members) - 1)
        held.update(rng.choice(members, count, replace=False).tolist())
    return [item for i, item in enumerate(items) if i not in held], [items[i] for i in sorted(held)]


def _recorded(items: Sequence[Item], workers: Workers, rng: np.random.Generator) -> list[Snapshot]:
    recordings = [item for item in items if item.kind == "recording"]

    def cut(index: int, rng: np.random.Generator) -> list[Snapshot]:
        sequence = sequence_of_item(recordings[index], SensorSettings())
        snapshots = cut_snapshots(sequence, MOST_RECORDED_SNAPSHOTS // len(recordings) + 1, rng)
        if sequence.damage:  # Its labels would go on where its events are missing.
            raise EventfaceError(f"{sequence.damage}; leave it out of the training data")
        return snapshots

    parts = workers.each("Reading recordings", cut, len(recordings), rng)
    return [snapshot for part in parts for snapshot in part]


def _filmed(
    library: Library, scenes: int, workers: Workers, rng: np.random.Generator
) -> list[Snapshot]:
    def shoot(_: int, rng: np.random.Generator) -> list[Snapshot]:
        return film(stage_scene(library, rng), random_sensor(rng), rng)

    return [one for part in workers.each("Filming scenes", shoot, scenes, rng) for one in part]


def _with_scenes(
    recorded: list[Snapshot],
    library: Library,
    scenes: int,
    workers: Workers,
    rng: np.random.Generator,
) -> list[Snapshot]:
    simulated = _filmed(library, scenes, workers, rng)
    if sum(len(snapshot.faces) for snapshot in recorded + simulated) < FEWEST_FACES:
        raise EventfaceError(
            f"the training data gave fewer than {FEWEST_FACES} views of a face with events on it; "
            "check that the labels' times and boxes match the recordings"
        )
    wanted = len(simulated) * RECORDED_SHARE / (1 - RECORDED_SHARE)
    return simulated + recorded * max(round(wanted / max(len(recorded), 1)), 1)


def _save(model: Model | Backbone, path: Path) -> None:
    with whole_file(path) as unfinished:
        model.save(unfinished)
