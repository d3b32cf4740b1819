import itertools
from pathlib import Path

import numpy as np
import pytest
from helpers import needs_torch, write_labelled_photos

import eventface
from eventface import TrainingSettings
from eventface.compute.embedding import DIMENSIONS, Embedding, blend
from eventface.core.progress import silent
from eventface.datasets.items import find_items
from eventface.detection.model import load_model
from eventface.frames.backbone import load_backbone
from eventface.training import embed
from eventface.training.staging.library import load_library
from eventface.training.workers import start_workers

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def photos(tmp_path):
    return write_labelled_photos(tmp_path / "photos")


def test_an_embedding_is_a_linear_map_scaled_to_unit_length(rng):
    maps = rng.standard_normal((3, 3, 16), "f4").clip(0)
    weights, bias = rng.standard_normal((3, 3, 16, DIMENSIONS), "f4"), rng.random(DIMENSIONS, "f4")
    expected = np.tensordot(maps, weights, 3) + bias
    np.testing.assert_allclose(
        Embedding(weights, bias)(maps), expected / np.linalg.norm(expected), atol=1e-5
    )


def test_a_blend_of_two_appearances_lies_between_them_at_unit_length():
    known, seen = np.eye(2, dtype="f4")
    np.testing.assert_allclose(blend(known, seen, 0.25), np.array([3, 1]) / 10**0.5, atol=1e-6)


def test_the_discriminant_tells_new_people_apart_through_a_larger_nuisance(rng):
    shape = (2, 2, 32)
    nuisance = rng.standard_normal((8, *shape))

    def person():
        varied = np.tensordot(rng.standard_normal((6, 8)), nuisance, 1)
        return (5 + rng.standard_normal(shape) + varied + rng.normal(0, 0.3, varied.shape)).astype(
            "f4"
        )

    embedding = embed.discriminant([person() for _ in range(400)])
    people = [[embedding(view) for view in person()] for _ in range(10)]
    same = [views[0] @ views[1] for views in people]
    other = [a[0] @ b[1] for a, b in itertools.combinations(people, 2)]
    assert min(same) > 0.7 > 0.5 > max(other)


@needs_torch
def test_training_gives_a_model_an_embedding_only_from_enough_people(monkeypatch, tmp_path, photos):
    def trained(start):
        settings = TrainingSettings(start_from=start, scenes=30, steps=1, validation=0)
        eventface.train(photos, tmp_path / "m.npz", settings, overwrite=True)
        return load_model(tmp_path / "m.npz").embedding

    assert trained(RELEASED / "model.npz") is None
    monkeypatch.setattr(embed, "FEWEST_PEOPLE", 1)
    shipped = load_model().embedding
    assert trained(RELEASED / "model.npz").weights.shape == (4, 4, 96, DIMENSIONS)
    np.testing.assert_array_equal(trained("default").weights, shipped.weights)


def test_a_backbone_gets_an_embedding_that_fits_it(monkeypatch, photos, rng):
    monkeypatch.setattr(embed, "FEWEST_PEOPLE", 1)
    with start_workers(silent) as workers:
        view, library = (
            embed.frame_viewer(load_backbone()),
            load_library(find_items(photos), workers),
        )
        fitted = embed.fit_embedding(view, library, 30, workers, rng)
    assert fitted.weights.shape == load_backbone().embedding.weights.shape
