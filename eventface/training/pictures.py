"""Examples for the frame branch: the last moment of a staged scene, as a camera would see it."""

import cv2
import numpy as np

from eventface.simulation.sensor import DARK, DISPLAY_GAMMA
from eventface.training.examples import Example, shrunk
from eventface.training.staging.library import Library
from eventface.training.staging.scene import Scene
from eventface.training.staging.scenes import stage_scene
from eventface.training.staging.sprites import log_uniform


def photograph(scene: Scene, rng: np.random.Generator) -> list[Example]:
    last = scene.pace.steps - 1
    if (faces := scene.faces(last)) is None:
        return []
    light = np.maximum(np.exp(scene.render(last) * log_uniform(rng, 0.9, 1.4)) - DARK**1.5, 0)
    grey = light ** (1 / DISPLAY_GAMMA)
    brightest = log_uniform(rng, 35, 140) if rng.random() < 0.15 else rng.uniform(140, 270)
    grey *= brightest / max(np.quantile(grey[::4, ::4], 0.995), 0.1)
    grey += rng.standard_normal(grey.shape, np.float32) * log_uniform(rng, 0.2, 5)
    picture = grey.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.3:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90)))
        picture = cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_GRAYSCALE)
    return [shrunk(picture, faces)]


def photographed_scene(library: Library, rng: np.random.Generator) -> list[Example]:
    return photograph(stage_scene(library, rng, small=True), rng)
