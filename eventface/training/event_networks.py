"""Learning the event detector: its cascade, and stages 2 and 3."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch

from eventface.compute.layers import Layer
from eventface.compute.model_file import Geometry
from eventface.core.settings import TrackerSettings
from eventface.detection.model import Model
from eventface.events.decay import PLANES
from eventface.events.patches import FACE_SHARE, PATCH, STAGE2_PATCH
from eventface.training import mining, views
from eventface.training.examples import Example, Examples
from eventface.training.fit import Anchor, Fit, Learner, Plan
from eventface.training.networks import Shape, Student, Teacher, best_device
from eventface.training.pool import Pool
from eventface.training.shards import Shards, count_shards
from eventface.training.snapshots import MOST_SNAPSHOTS
from eventface.training.staging.scene import SIDE

_PLAIN, _HALVING = Geometry(), Geometry(stride=2)
# The side and number of each hidden layer's filters. Together they reduce a patch to one position.
STAGE2_SHAPES = ((4, 32, Geometry(stride=4)), (3, 32, _PLAIN), (2, 48, _HALVING), (3, 96, _PLAIN))
STAGE3_SHAPES = (
    (4, 32, _HALVING),
    (3, 64, _HALVING),
    (3, 64, _PLAIN),
    (3, 96, _PLAIN),
    (3, 128, _HALVING),
    (3, 192, _PLAIN),
)
STAGE2_VIEW, STAGE3_VIEW = (
    partial(views.surface_patches, side=side, face_share=FACE_SHARE)
    for side in (STAGE2_PATCH, PATCH)
)
STAGE2_WEIGHT, STAGE3_WEIGHT = 0.2, 0.8
RECORDED_AT_ONCE = 250
STAGE2_FALSE_LOGIT, STAGE3_FALSE_LOG_ODDS = 2.0, TrackerSettings().middle_threshold
"""For an anchor. At the second, not even a large thing becomes a track by default."""


def learn(begun: Model, shards: Shards, recorded: Sequence[Example], plan: Plan) -> Iterator[Model]:
    """The model so far, now and then. Stages that it has not got yet start from nothing."""
    teacher = Teacher(PLANES, PATCH) if plan.teacher else None
    stage2, anchor2 = _student(begun.stage2, STAGE2_SHAPES, STAGE2_FALSE_LOGIT)
    false_alarm = begun.calibration.logit_for(STAGE3_FALSE_LOG_ODDS)
    stage3, anchor3 = _student(cast(Sequence[Layer], begun.stage3), STAGE3_SHAPES, false_alarm)
    learners = [
        *([Learner(teacher, STAGE3_VIEW)] if teacher else []),
        Learner(stage2, STAGE2_VIEW, STAGE2_WEIGHT, teacher, anchor=anchor2),
        Learner(stage3, STAGE3_VIEW, STAGE3_WEIGHT, teacher, anchor=anchor3),
    ]
    most, count = MOST_SNAPSHOTS * plan.scenes + len(recorded), count_shards(plan.scenes)
    pool = Pool(most, (SIDE, SIDE, PLANES), views.surfaces, best_device())

    def take_shard(number: int, shard: tuple[Path, np.ndarray]) -> None:
        take_in(pool, learners[-2], Examples.load(shard[0]), shard[1])
        for first in range(number * RECORDED_AT_ONCE, len(recorded), count * RECORDED_AT_ONCE):
            part = Examples.of(recorded[first : first + RECORDED_AT_ONCE])
            rng = np.random.default_rng(first)
            take_in(pool, learners[-2], part, mining.backgrounds(part.each(), begun.cascade, rng))

    mined = shards.each(plan.scenes, partial(mining.mined, begun.cascade))
    for _ in Fit(learners, pool, plan).run(mined, take_shard):
        yield replace(begun, stage2=stage2.export(), stage3=stage3.export())


def _student(
    layers: Sequence[Layer], shapes: Sequence[Shape], false_alarm: float
) -> tuple[Student, Anchor | None]:
    if not layers:
        return Student.untrained(PLANES, shapes), None
    return Student.of(layers), Anchor(Student.of(layers), false_alarm)


def take_in(pool: Pool, stage2: Learner, examples: Examples, backgrounds: np.ndarray) -> None:
    """The cheap stage says which of the cascade's proposals are worth learning from."""
    if not len(backgrounds):
        return
    slots, candidates = pool.add(examples), torch.from_numpy(backgrounds).to(pool.device)
    batch = pool.batch(slots, candidates[:, 0])
    logits = [
        stage2.outputs(stage2.view(batch._replace(candidates=column)))[:, 0, 0, 0]
        for column in candidates.nan_to_num(1).unbind(1)
    ]
    pool.set_backgrounds(slots, candidates, torch.stack(logits, 1).sigmoid())
