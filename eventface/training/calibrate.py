"""Fitting a model's calibration, on what its own search finds in examples that it has not seen."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from eventface.compute.boxes import NMS_IOU, candidates_of, non_max_suppression
from eventface.compute.calibration import Calibration
from eventface.compute.layers import Layer
from eventface.core.detections import NO_BOXES
from eventface.core.images import Pyramid
from eventface.detection.model import Model
from eventface.detection.verify import Verifier
from eventface.events.patches import PATCH, STAGE2_PATCH
from eventface.frames import search
from eventface.frames.backbone import Backbone
from eventface.frames.observer import Observer
from eventface.training import mining
from eventface.training.backbone import Picture
from eventface.training.snapshots import Snapshot
from eventface.training.workers import Workers

FEWEST_OF_A_CLASS = 20
LOWEST_LOGIT = -2.0
"""Candidates are followed up from this, so that there is clutter to compare faces with."""
CANDIDATES, FOLLOWED_UP = 16, 8

Scorer = Callable[[Any, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Gives the logits and boxes of what might be faces in an example."""


def calibrate(
    score: Scorer, examples: Sequence[mining.Example], workers: Workers, rng: np.random.Generator
) -> Calibration | None:
    """None if the examples hold too few faces or too little clutter to tell."""

    def labelled(index: int, rng: np.random.Generator) -> np.ndarray:
        example = examples[index]
        logits, boxes = score(example, rng)
        candidates = candidates_of(boxes)
        is_face = mining.overlap_with(candidates, example.faces) >= mining.FACE_IOU
        return np.column_stack([logits, is_face])[
            is_face | mining.is_background(candidates, example)
        ]

    rows = workers.each("Calibrating", labelled, len(examples), rng)
    return fit_platt(*np.vstack([np.empty((0, 2)), *rows]).T)


def fit_platt(logits: np.ndarray, is_face: np.ndarray) -> Calibration | None:
    """With the classes balanced, the log-odds are a likelihood ratio, free of their shares."""
    from sklearn.linear_model import LogisticRegression

    if min(is_face.sum(), len(is_face) - is_face.sum()) < FEWEST_OF_A_CLASS:
        return None
    fit = LogisticRegression(class_weight="balanced").fit(logits[:, None], is_face)
    slope, intercept = round(fit.coef_.item(), 3), round(fit.intercept_.item(), 3)
    return Calibration(slope=slope, intercept=intercept) if slope > 0 else None


def event_scorer(model: Model) -> Scorer:
    """The cascade on a whole snapshot. Stage 3 looks again at the box that it has found."""
    propose, stage2 = mining.proposer(model.cascade), Verifier(model.stage2, STAGE2_PATCH)
    stage3 = Verifier(cast(Sequence[Layer], model.stage3), PATCH)

    def score(snapshot: Snapshot, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        fading = snapshot.fading()
        logits, boxes, _ = stage2.on(fading, propose(fading, CANDIDATES, rng))
        boxes = boxes[
            non_max_suppression(boxes, logits, LOWEST_LOGIT, FOLLOWED_UP, NO_BOXES, NMS_IOU)
        ]
        for _ in range(2):
            logits, boxes, _ = stage3.on(fading, candidates_of(boxes))
        return logits, boxes

    return score


def frame_scorer(backbone: Backbone) -> Scorer:
    assert backbone.calibration is not None
    calibration = backbone.calibration
    observer = Observer(backbone, backbone, "original", mirrors=False)

    def score(picture: Picture, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        grey = Pyramid(picture.image)
        seen = [
            observer.observe(grey, grey, box)
            for level in search.levels(picture.shape, mining.SMALLEST_CANDIDATE)
            for box in search.search(backbone, grey, level, calibration(LOWEST_LOGIT), FOLLOWED_UP)[
                1
            ]
        ]
        logits = np.array([calibration.logit_for(one.log_odds) for one in seen])
        return logits, np.reshape([one.box for one in seen], (-1, 4))

    return score
