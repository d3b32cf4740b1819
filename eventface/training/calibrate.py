"""Fitting a model's calibration, on what its own search finds in examples that it has not seen."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from eventface.compute.boxes import NMS_IOU, candidates_of, distinct, non_max_suppression
from eventface.compute.calibration import Calibration
from eventface.compute.layers import Layer
from eventface.core.detections import NO_BOXES
from eventface.core.images import Pyramid
from eventface.core.results import Branch
from eventface.detection.model import Model
from eventface.detection.verify import Verifier
from eventface.events.patches import PATCH, STAGE2_PATCH
from eventface.frames import search
from eventface.frames.backbone import Backbone
from eventface.frames.observer import Observer
from eventface.training import mining
from eventface.training.examples import Example
from eventface.training.snapshots import surface_of
from eventface.training.workers import Workers

FEWEST_OF_A_CLASS = 20
LOWEST_LOGIT = -2.0
"""Candidates are followed up from this, so that there is clutter to compare faces with."""
CANDIDATES, FOLLOWED_UP = 16, 8
EVEN_ODDS: dict[Branch, float] = {"events": 0.5, "frames": 1.0}
"""The log-odds at which a find is as likely clutter as a face, where an example has one face."""

Scorer = Callable[[Example, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Gives the logits and boxes of what might be faces in an example."""


def calibrate(
    model: Model | Backbone, examples: Sequence[Example], workers: Workers, rng: np.random.Generator
) -> Calibration | None:
    """None if the examples hold too few faces or too little clutter to tell."""
    branch: Branch = "frames" if isinstance(model, Backbone) else "events"
    score = _frame_scorer(model) if isinstance(model, Backbone) else _event_scorer(model)

    def labelled(index: int, rng: np.random.Generator) -> np.ndarray:
        example = examples[index]
        logits, boxes = score(example, rng)
        kept = distinct(boxes, logits)
        candidates = candidates_of(boxes[kept])
        is_face = mining.overlap_with(candidates, example.faces) >= mining.FACE_IOU
        is_clear = is_face | mining.is_background(candidates, example)
        return np.column_stack([logits[kept], is_face])[is_clear]

    rows = workers.each("Calibrating", labelled, len(examples), rng)
    faces = sum(len(example.faces) for example in examples)
    offset = EVEN_ODDS[branch] - math.log(max(faces, 1) / max(len(examples), 1))
    logits, is_face = np.vstack([np.empty((0, 2)), *rows]).T
    return fit_platt(logits, is_face, offset)


def fit_platt(logits: np.ndarray, is_face: np.ndarray, offset: float) -> Calibration | None:
    """The classes are not balanced, or a model would gain by letting more easy clutter through."""
    from sklearn.linear_model import LogisticRegression

    if min(is_face.sum(), len(is_face) - is_face.sum()) < FEWEST_OF_A_CLASS:
        return None
    fit = LogisticRegression().fit(logits[:, None], is_face)
    slope, intercept = round(fit.coef_.item(), 3), round(fit.intercept_.item() + offset, 3)
    return Calibration(slope=slope, intercept=intercept) if slope > 0 else None


def _event_scorer(model: Model) -> Scorer:
    """The cascade on a whole snapshot. Stage 3 looks again at the box that it has found."""
    propose, stage2 = mining.proposer(model.cascade), Verifier(model.stage2, STAGE2_PATCH)
    stage3 = Verifier(cast(Sequence[Layer], model.stage3), PATCH)

    def score(snapshot: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        fading = surface_of(snapshot)
        logits, boxes, _ = stage2.on(fading, propose(fading, CANDIDATES, rng))
        boxes = boxes[
            non_max_suppression(boxes, logits, LOWEST_LOGIT, FOLLOWED_UP, NO_BOXES, NMS_IOU)
        ]
        for _ in range(2):
            logits, boxes, _ = stage3.on(fading, candidates_of(boxes))
        return logits, boxes

    return score


def _frame_scorer(backbone: Backbone) -> Scorer:
    assert backbone.calibration is not None
    calibration = backbone.calibration
    observer = Observer(backbone, backbone, "original", mirrors=False)

    def score(picture: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        grey = Pyramid(picture.image[..., 0])
        seen = [
            observer.observe(grey, grey, observer.observe(grey, grey, box).box)
            for level in search.levels(picture.image.shape, mining.SMALLEST_CANDIDATE)
            for box in search.search(backbone, grey, level)
        ]
        logits = np.array([calibration.logit_for(one.log_odds) for one in seen])
        return logits, np.reshape([one.box for one in seen], (-1, 4))

    return score
