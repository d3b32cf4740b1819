"""Learning the frame detector: its backbone, and its verifier."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eventface.compute.model_file import USUAL_CALIBRATION, Geometry
from eventface.compute.network import Network
from eventface.frames.backbone import DETECTOR_ARCHITECTURE, DETECTOR_FILTER_SIDES, Backbone
from eventface.frames.search import BORDER, FIELD, FIELD_FACE, FIELD_STEP, SCALE_STEP
from eventface.training import mining, views
from eventface.training.examples import Examples
from eventface.training.fit import Fit, Learner, Plan
from eventface.training.mining import PROPOSALS, SMALLEST_CANDIDATE
from eventface.training.networks import Student, Teacher, best_device
from eventface.training.pool import Pool
from eventface.training.shards import Shards
from eventface.training.staging.scene import SIDE

PATCH = DETECTOR_ARCHITECTURE.patch
BACKBONE_FILTERS = (16, 48, 64, 96)
BACKBONE_SHAPES = tuple(
    zip(DETECTOR_FILTER_SIDES, BACKBONE_FILTERS, DETECTOR_ARCHITECTURE.layers, strict=False)
)
_PLAIN, _HALVING = Geometry(), Geometry(stride=2)
VERIFIER_SHAPES = (
    (4, 16, _HALVING),
    (3, 32, _HALVING),
    (3, 64, _HALVING),
    (2, 96, _PLAIN),
    (3, 128, _PLAIN),
    (4, 128, _PLAIN),
)
_FIELD = slice((PATCH - FIELD) // 2, (PATCH + FIELD) // 2)
BACKBONE_PART = np.s_[:, :1, _FIELD, _FIELD]
BACKBONE_WEIGHT, VERIFIER_WEIGHT = 0.3, 0.7
SEARCHED_LEVELS = 5


def learn(shards: Shards, plan: Plan) -> Iterator[Backbone]:
    """The backbone so far, now and then."""
    backbone, verifier = (
        Student.untrained(1, BACKBONE_SHAPES),
        Student.untrained(2, VERIFIER_SHAPES),
    )
    teacher = Teacher(2, PATCH) if plan.teacher else None
    learners = [
        *([Learner(teacher, verifier_view)] if teacher else []),
        Learner(backbone, verifier_view, BACKBONE_WEIGHT, teacher, BACKBONE_PART),
        Learner(verifier, verifier_view, VERIFIER_WEIGHT, teacher),
    ]
    pool = Pool(plan.scenes, (SIDE, SIDE, 1), Tensor.float, best_device())

    def take_shard(_: int, shard: tuple[Path, np.ndarray]) -> None:
        if len(shard[1]):
            take_in(pool, learners[-2], Examples.load(shard[0]), shard[1])

    mined = shards.each(plan.scenes, partial(mining.mined, None))
    for _ in Fit(learners, pool, plan).run(mined, take_shard):
        proposing, deciding = (Network(n.export(), quantised=True) for n in (backbone, verifier))
        yield Backbone(
            DETECTOR_ARCHITECTURE, proposing, USUAL_CALIBRATION["frames"], None, deciding
        )


def verifier_view(batch: views.Batch) -> Tensor:
    """Each time under another gamma and exposure."""
    grey = views.grey_patches(batch, PATCH, FIELD_FACE / PATCH)
    gamma, gain = (0.2 * torch.randn(2, len(grey), 1, 1, 1, device=grey.device)).exp()
    return views.with_shading((255 * gain * (grey / 255) ** gamma).clamp(max=255).round())


def take_in(pool: Pool, backbone: Learner, examples: Examples, backgrounds: np.ndarray) -> None:
    """The backbone searches each picture, and its worst mistakes join the other candidates."""
    slots, candidates = pool.add(examples), torch.from_numpy(backgrounds).to(pool.device)
    batch, smallest = pool.batch(slots, candidates[:, 0]), SMALLEST_CANDIDATE * 0.9
    first = smallest * SCALE_STEP ** torch.rand(()).item()
    levels = [_search(backbone, batch, first * SCALE_STEP**n) for n in range(SEARCHED_LEVELS)]
    places, scores = (torch.cat(parts, 1) for parts in zip(*levels, strict=True))
    worst, chosen = (scores * pool.is_background(slots, places)).topk(PROPOSALS)
    candidates[:, :PROPOSALS] = places.take_along_dim(chosen[..., None], 1)
    others = candidates.shape[1] - PROPOSALS
    pool.set_backgrounds(slots, candidates, functional.pad(worst, (0, others), value=0.1))


def _search(backbone: Learner, batch: views.Batch, size: float) -> tuple[Tensor, Tensor]:
    """[picture, place] candidates, and their scores where those peak."""
    step, count = size / FIELD_FACE, len(batch.images)
    across = round((SIDE / step + 2 * BORDER - FIELD) / FIELD_STEP) + 1
    side, middle = (
        FIELD + (across - 1) * FIELD_STEP,
        batch.stretch.new_tensor([SIDE / 2] * 2 + [size]),
    )
    grey = views.grey_patches(
        batch._replace(candidates=middle.expand(count, 3)), side, FIELD_FACE / side
    )
    scores = backbone.outputs(views.local_contrast(grey))[:, :1].sigmoid()
    peaks = scores * (scores == functional.max_pool2d(scores, 3, 1, 1))
    offsets = (torch.arange(across, device=grey.device) - (across - 1) / 2) * FIELD_STEP * step
    places = middle + functional.pad(torch.cartesian_prod(offsets, offsets).flip(1), (0, 1))
    return places.expand(count, -1, 3), peaks.flatten(1)
