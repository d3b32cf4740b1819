"""Training the frame branch's backbone, on the last pictures of the same staged scenes."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from eventface.compute.boxes import candidates_of
from eventface.compute.model_file import USUAL_CALIBRATION
from eventface.compute.network import Network
from eventface.compute.simd import LANES
from eventface.core.images import Pyramid
from eventface.frames import search
from eventface.frames.backbone import (
    DETECTOR_ARCHITECTURE,
    DETECTOR_FILTER_SIDES,
    Backbone,
    local_contrast,
)
from eventface.simulation.sensor import DISPLAY_GAMMA
from eventface.training import joint, mining
from eventface.training.library import Library
from eventface.training.scenes import Scene, stage_scene
from eventface.training.snapshots import sort_faces
from eventface.training.sprites import log_uniform
from eventface.training.workers import Workers

FILTERS = (16, 48, 64, 96, LANES)
ROUNDS = 4
PROPOSALS_PER_LEVEL, RANDOM_CANDIDATES = 3, 8
MINED_LOG_ODDS = USUAL_CALIBRATION["frames"](-5.0)


@dataclass(frozen=True)
class Picture:
    image: np.ndarray
    faces: np.ndarray
    unclear: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape


class BackboneLearner:
    """A backbone as JointFit trains it."""

    def __init__(self, rng: np.random.Generator) -> None:
        shapes = [(*shape, 1) for shape in zip(DETECTOR_FILTER_SIDES, FILTERS, strict=True)]
        layers = zip(joint.random_layers(1, shapes, rng), DETECTOR_ARCHITECTURE.layers, strict=True)
        self.network = Network([layer._replace(**shape.model_dump()) for layer, shape in layers])
        self.backbone = Backbone(DETECTOR_ARCHITECTURE, self.network, USUAL_CALIBRATION["frames"])

    def patch(self, picture: Picture, candidate: np.ndarray, mirrored: bool) -> np.ndarray:
        side, (x, y, size) = DETECTOR_ARCHITECTURE.patch, candidate
        grey = Pyramid(picture.image).around(x, y, size / search.FIELD_FACE, side)
        inner = slice((side - search.FIELD) // 2, (side + search.FIELD) // 2)
        return local_contrast(grey)[inner, inner][:, :: -1 if mirrored else 1]


def photograph(scene: Scene, rng: np.random.Generator) -> list[Picture]:
    if (faces := scene.faces[-1]) is None:
        return []
    grey = 255 * np.exp(
        scene.render(len(scene.faces) - 1) * log_uniform(rng, 0.8, 1.8) / DISPLAY_GAMMA
    )
    grey *= rng.uniform(0.7, 1.3) * 200 / max(np.quantile(grey[::4, ::4], 0.95), 60)
    if rng.random() < 0.3:
        grey = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.4, 1.5), sigmaY=rng.uniform(0.4, 1.5))
    grey += rng.standard_normal(grey.shape, np.float32) * log_uniform(rng, 0.3, 6)
    return [Picture(grey.clip(0, 255).astype(np.uint8), *sort_faces(faces, grey.shape))]


def photographed(
    library: Library, scenes: int, workers: Workers, rng: np.random.Generator
) -> list[Picture]:
    def shoot(_: int, rng: np.random.Generator) -> list[Picture]:
        return photograph(stage_scene(library, rng), rng)

    return [one for part in workers.each("Staging scenes", shoot, scenes, rng) for one in part]


def train_backbone(
    library: Library,
    scenes: int,
    steps: int,
    workers: Workers,
    rng: np.random.Generator,
    checkpoint: Callable[[Backbone], None],
) -> Backbone:
    learner = BackboneLearner(rng)
    fit = joint.JointFit(learner, steps, joint.LEARNING_RATE, workers)
    pictures: list[Picture] = []

    def at_random(picture: Picture, rng: np.random.Generator) -> np.ndarray:
        return mining.random_candidates(picture.image.shape, RANDOM_CANDIDATES, rng)

    def by_search(picture: Picture, rng: np.random.Generator) -> np.ndarray:
        pyramid, smallest = Pyramid(picture.image), rng.uniform(20, 30)
        found = [
            search.search(learner.backbone, pyramid, level, MINED_LOG_ODDS, PROPOSALS_PER_LEVEL)[1]
            for level in search.levels(picture.image.shape, smallest)
        ]
        return candidates_of(np.vstack(found))

    for number in range(1, ROUNDS + 1):
        shot = photographed(library, max(scenes // ROUNDS, 1), workers, rng)
        pictures = pictures[-scenes // ROUNDS :] + shot
        # The first round is short: it only has to get good enough to find its own mistakes.
        stop = steps * number**2 // ROUNDS**2
        for _ in fit.run_until(stop, pictures, at_random if number == 1 else by_search, rng):
            checkpoint(learner.backbone)
    return learner.backbone
