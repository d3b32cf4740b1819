"""What a larger network, more context and a second moment would gain over stage 3.

All learn side by side from the same batches of simulated events, and are scored on scenes of the
people who are held out of data/train. It wants a GPU.
"""

import argparse
import tempfile
from collections import deque
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.common import print_table, training_split
from eventface.core.progress import silent
from eventface.detection.cascade import Cascade
from eventface.detection.model import load_model
from eventface.events.decay import PLANES
from eventface.events.patches import FACE_SHARE, PATCH, STAGE2_PATCH
from eventface.training import event_networks as stages
from eventface.training import mining, views
from eventface.training.examples import Example, Examples
from eventface.training.fit import Fit, Learner, Plan, View
from eventface.training.networks import Student, Teacher, best_device
from eventface.training.pool import Pool, candidates_of
from eventface.training.shards import open_shards
from eventface.training.snapshots import (
    MOST_SNAPSHOTS,
    draw_steps,
    moments,
    random_sensor,
    snapshot,
)
from eventface.training.staging.library import Library, load_library
from eventface.training.staging.scene import SIDE
from eventface.training.staging.scenes import stage_scene
from eventface.training.workers import start_workers

WINDOWS_BACK, WIDE_PATCH = 4, 72
FALSE_ALARMS = (1e-2, 1e-3)
Shard = tuple[Path, np.ndarray]


def two_moments(library: Library, rng: np.random.Generator) -> list[Example]:
    """Snapshots that also hold the planes of a few windows before."""
    scene, past, examples = stage_scene(library, rng), deque(maxlen=WINDOWS_BACK), []
    chosen = draw_steps(scene, rng)
    for step, surface, signal in moments(scene, random_sensor(rng), rng):
        now = surface.planes.copy()
        if step in chosen and (faces := scene.faces(step)) is not None:
            latest = snapshot(now, faces, signal)
            before = snapshot(past[0] if past else 0 * now, faces)
            examples.append(latest._replace(image=np.dstack([latest.image, before.image])))
        past.append(now)
    return examples


def mined(cascade: Cascade, path: Path, rng: np.random.Generator) -> Shard:
    examples = Examples.load(path)
    latest = examples._replace(images=examples.images[..., :PLANES].copy())
    return path, mining.backgrounds(latest.each(), cascade, rng)


def view(side: int, face_share: float = FACE_SHARE, planes: int = PLANES) -> View:
    def cut(batch: views.Batch) -> Tensor:
        batch = batch._replace(images=batch.images[..., :planes])
        return views.surface_patches(batch, side, face_share)

    return cut


def contenders() -> dict[str, Learner]:
    usual, wide = view(PATCH), view(WIDE_PATCH, FACE_SHARE * PATCH / WIDE_PATCH)
    teacher, student = Teacher(PLANES, PATCH), partial(Student.untrained, PLANES)
    return {
        "teacher": Learner(teacher, usual),
        "teacher, more context": Learner(Teacher(PLANES, WIDE_PATCH), wide),
        "teacher, two moments": Learner(Teacher(2 * PLANES, PATCH), view(PATCH, planes=2 * PLANES)),
        "stage 2": Learner(
            student(stages.STAGE2_SHAPES), view(STAGE2_PATCH), stages.STAGE2_WEIGHT, teacher
        ),
        "stage 3, untaught": Learner(student(stages.STAGE3_SHAPES), usual),
        "stage 3": Learner(student(stages.STAGE3_SHAPES), usual, stages.STAGE3_WEIGHT, teacher),
    }


@torch.no_grad()
def score(learners: dict[str, Learner], shards: Iterable[Shard]) -> None:
    """Recall on the true boxes, where a share of the cascade's false proposals passes."""
    logits, device = {name: ([], []) for name in learners}, best_device()
    for path, backgrounds in shards:
        images, faces, _ = (torch.from_numpy(part).to(device) for part in Examples.load(path))
        proposed = torch.from_numpy(backgrounds[:, : mining.PROPOSALS]).to(device)
        for kind, table in enumerate((candidates_of(faces), proposed)):
            for places in table[..., 0].isfinite().nonzero().split(512):
                surfaces = views.surfaces(images[places[:, 0]], vary=False)
                candidates = table[tuple(places.T)]
                batch = views.Batch(surfaces, candidates, torch.ones_like(candidates[:, :1]))
                for name, learner in learners.items():
                    learner.network.eval()
                    logits[name][kind].append(learner.outputs(learner.view(batch))[:, 0, 0, 0])
    rows = []
    for name, learner in learners.items():
        of_faces, of_background = map(torch.cat, logits[name])
        recalls = [(of_faces > of_background.quantile(1 - s)).float().mean() for s in FALSE_ALARMS]
        patch = learner.view(batch)[:1]
        with FlopCounterMode(display=False) as counter:
            learner.network(patch)
        rows.append((name, round(counter.get_total_flops() / 2e6), *map(float, recalls)))
    header = ("", "million multiplications", *(f"recall at {s:g}" for s in FALSE_ALARMS))
    print_table(f"Simulated: {len(of_faces)} faces, {len(of_background)} others", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("scenes", 16_000), ("steps", 1500), ("batch", 1024)):
        parser.add_argument(f"--{name}", type=int, default=default)
    plan = Plan(**vars(parser.parse_args()))
    learners, job = contenders(), partial(mined, load_model().cascade)
    shape = (SIDE, SIDE, 2 * PLANES)
    pool = Pool(MOST_SNAPSHOTS * plan.scenes, shape, views.surfaces, best_device())
    fit = Fit(list(learners.values()), pool, plan)

    def take_in(_: int, shard: Shard) -> None:
        stages.take_in(pool, learners["stage 2"], Examples.load(shard[0]), shard[1])

    with tempfile.TemporaryDirectory() as folder, start_workers(silent) as workers:
        learning, held_out = (
            open_shards(two_moments, load_library(items, workers), items, Path(folder), 0)
            for items in training_split()
        )
        with learning as shards:
            deque(fit.run(shards.each(plan.scenes, job), take_in), 0)
        with held_out as shards:
            score(learners, shards.each(plan.scenes // 8, job))


if __name__ == "__main__":
    main()
