"""Fitting a model's embedding: Fisher's discriminant, over several scenes of each portrait."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import scipy.linalg

from eventface.compute import simd
from eventface.compute.boxes import candidates_of
from eventface.compute.embedding import DIMENSIONS, Embedding
from eventface.compute.layers import Layer
from eventface.core.images import Pyramid
from eventface.detection.model import Model
from eventface.detection.verify import Verifier
from eventface.events.patches import PATCH
from eventface.frames.backbone import Backbone
from eventface.frames.observer import Observer
from eventface.training.pictures import photograph
from eventface.training.snapshots import film, random_sensor, surface_of
from eventface.training.staging.library import Library
from eventface.training.staging.people import draw_looks
from eventface.training.staging.scene import Scene
from eventface.training.staging.scenes import stage_person
from eventface.training.staging.sprites import log_uniform
from eventface.training.workers import Workers

SCENES_PER_PERSON, MOST_PEOPLE = 6, 2_500
FEWEST_PEOPLE = 2 * DIMENSIONS
LOWEST_LOG_ODDS = 2.0
"""Views that show less of a face than this are left out."""
BOX_JITTER = 0.04
"""In face heights, as a track's box is a little off too."""
FACE_HEIGHTS = (32, 90)
SHRINKAGE = 0.1

Viewer = Callable[[Sequence[Scene], np.random.Generator], list[np.ndarray]]
"""Gives the hidden maps of the face in one person's scenes."""


def fit_embedding(
    view: Viewer, library: Library, scenes: int, workers: Workers, rng: np.random.Generator
) -> Embedding | None:
    """None if there are too few portraits, or the network sees too few of them as faces."""
    people = min(scenes // SCENES_PER_PERSON, MOST_PEOPLE)
    if min(people, library.people) < FEWEST_PEOPLE:
        return None

    def views(_: int, rng: np.random.Generator) -> np.ndarray:
        looks, size = draw_looks(library, rng), log_uniform(rng, *FACE_HEIGHTS)
        sizes = size * rng.uniform(0.88, 1.14, SCENES_PER_PERSON)
        return np.array(view([stage_person(library, looks, one, rng) for one in sizes], rng))

    seen = [maps for maps in workers.each("Comparing faces", views, people, rng) if len(maps) > 1]
    return discriminant(seen) if len(seen) >= FEWEST_PEOPLE else None


def discriminant(people: Sequence[np.ndarray]) -> Embedding:
    """From each person's [view, y, x, channel].

    scikit-learn's would make a covariance for each person, which takes minutes for thousands.
    """
    shape, counts = people[0].shape[1:], np.array([len(views) for views in people])
    means = np.array([views.mean(0).ravel() for views in people])
    within = np.cov(np.vstack([(v - v.mean(0)).reshape(len(v), -1) for v in people]), rowvar=False)
    between, size = np.cov(means, rowvar=False, fweights=counts), len(within)
    within += np.eye(size) * SHRINKAGE * np.trace(within) / size
    axes = scipy.linalg.eigh(between, within, subset_by_index=(size - DIMENSIONS, size - 1))[1]
    bias = -np.average(means, 0, counts) @ axes
    return Embedding(simd.aligned(axes.reshape(*shape, DIMENSIONS)), simd.aligned(bias))


def event_viewer(model: Model) -> Viewer:
    stage3 = Verifier(cast(Sequence[Layer], model.stage3), PATCH)

    def view(scenes: Sequence[Scene], rng: np.random.Generator) -> list[np.ndarray]:
        found, sensor = [], random_sensor(rng)
        for snapshot in (one for scene in scenes for one in film(scene, sensor, rng)):
            candidates = candidates_of(_jittered(snapshot.faces, rng))
            logits, _, maps = stage3.on(surface_of(snapshot), candidates)
            assert maps is not None
            found += list(maps[logits > model.calibration.logit_for(LOWEST_LOG_ODDS)])
        return found

    return view


def frame_viewer(backbone: Backbone) -> Viewer:
    observer = Observer(backbone, backbone, "original", mirrors=False)

    def view(scenes: Sequence[Scene], rng: np.random.Generator) -> list[np.ndarray]:
        seen = [
            observer.observe(grey, grey, box)
            for scene in scenes
            for picture in photograph(scene, rng)
            for grey in [Pyramid(picture.image[..., 0])]
            for box in _jittered(picture.faces, rng)
        ]
        return [one.hidden_maps for one in seen if one.log_odds > LOWEST_LOG_ODDS]

    return view


def _jittered(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return boxes + rng.normal(0, BOX_JITTER, boxes.shape) * boxes[:, 3:] * (1, 1, 0, 0)
