"""Training a model from labelled photos, videos and recordings."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eventface.compute.model_file import reading_model
from eventface.core.bundled import DEFAULT_MODEL
from eventface.core.errors import EventfaceError
from eventface.core.progress import Progress, silent
from eventface.core.settings import Settings, TrainingSettings
from eventface.datasets.items import Item, Paths, find_items
from eventface.detection.model import Model, load_model, model_of
from eventface.evaluation.evaluate import Evaluation, evaluate_items
from eventface.formats.outputs import check_outputs, whole_file
from eventface.frames.backbone import Backbone, backbone_of
from eventface.training.resume import SavedState
from eventface.training.shards import digest_of
from eventface.training.split import split_by_file
from eventface.training.trainer import Trainer
from eventface.training.workers import start_workers

SCENE_FOLDER = "eventface-scenes"
MOST_VALIDATION_PHOTOS = 40


def train(
    data: Paths,
    output: str | Path,
    settings: TrainingSettings | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Evaluation | None:
    """Train a model and write it. Until it is done, OUTPUT's `.checkpoint.npz` holds it so far.

    The same call after an interruption goes on from there.

    Args:
        data: Labelled recordings, videos and photos, or folders of them.
        output: The .npz file to write.
        settings: What to train, and for how long.
        overwrite: Whether that file may exist already.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The evaluation on the files that were held out, or None if none was. With `start_from`,
        its `before` holds that model's figures on them.

    Example:
        train("data", "mine.npz", TrainingSettings(start_from="default"))
    """
    settings, output = settings or TrainingSettings(), Path(output)
    origin = DEFAULT_MODEL if settings.start_from == "default" else settings.start_from
    start = _load(origin) if origin else None
    if isinstance(start, Backbone) and settings.preset != "calibration":
        raise EventfaceError(f"{settings.start_from}: a backbone can only be calibrated")
    if start and settings.teacher:
        raise EventfaceError("a teacher is for training from nothing, not from a model")
    items = find_items(data)
    fits_networks = settings.preset in ("default", "frames")
    if fits_networks and not importlib.util.find_spec("torch"):
        raise EventfaceError("training needs PyTorch: pip install torch")
    checkpoint, inputs = output.with_suffix(".checkpoint.npz"), [item.path for item in items]
    check_outputs([output], inputs, overwrite=overwrite)
    run = digest_of(items, settings) if fits_networks else ""
    saved = SavedState(checkpoint.with_suffix(".pt"), run)
    resumes = fits_networks and checkpoint.is_file() and saved.load() is not None
    check_outputs([checkpoint, saved.path], inputs, overwrite=overwrite or resumes)
    if all(item.face_free for item in items):
        raise EventfaceError("the training data hold no labelled face")
    share = 0 if settings.preset == "calibration" else settings.validation
    learning, held_out = split_by_file(items, share, np.random.default_rng(settings.seed))

    before = _evaluated(origin, False, held_out, progress) if origin and held_out else None

    with start_workers(progress) as workers:
        folder = settings.scene_folder or output.with_name(SCENE_FOLDER)
        trainer, model = Trainer(learning, settings, folder, workers), start or load_model()
        if settings.preset == "paper":
            assert isinstance(model, Model)
            model = trainer.paper_model(model)
        else:
            begun = _load(checkpoint) if resumes else None
            for model in trainer.networks(start, saved, begun) if fits_networks else ():
                _save(model, checkpoint)
            # A few recordings hold only easy faces, and would raise the bar for all others.
            if not (start and fits_networks):
                model = trainer.calibrated(model, held_out)
            model = trainer.embedded(model)
    _save(model, output)
    for path in (checkpoint, saved.path):
        path.unlink(missing_ok=True)
    if not held_out:
        return None
    after = _evaluated(output, isinstance(model, Backbone), held_out, progress)
    return replace(after, before=before.figures) if before else after


def _evaluated(
    path: Path, is_backbone: bool, items: Sequence[Item], progress: Progress
) -> Evaluation:
    photos = [item for item in items if item.kind == "photo"]
    chosen = [item for item in items if item.kind != "photo"]
    chosen += photos[:: math.ceil(len(photos) / MOST_VALIDATION_PHOTOS) or 1]
    if not is_backbone:
        return evaluate_items(chosen, Settings(model=path), progress=progress)
    footage = [item for item in chosen if item.kind != "recording"]
    return evaluate_items(footage, Settings(backbone=path, branch="frames"), progress=progress)


def _load(path: Path) -> Model | Backbone:
    with reading_model(path) as file:
        return model_of(file) if file.metadata.branch == "events" else backbone_of(file)


def _save(model: Model | Backbone, path: Path) -> None:
    with whole_file(path) as unfinished:
        model.save(unfinished)
