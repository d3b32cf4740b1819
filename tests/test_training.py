import shutil

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import (
    draw_heads,
    scene,
    sway,
    write_labelled_photos,
    write_labelled_video,
)

import eventface
from eventface import DEMO_RECORDING, SensorSettings, Settings, TrainingSettings
from eventface.compute.layers import Layer
from eventface.compute.network import Network
from eventface.datasets.items import find_items
from eventface.detection.model import load_model
from eventface.formats.labels import IGNORE, labels_path_for, read_labels, write_labels
from eventface.simulation.save import save_recording
from eventface.training import boost, paper
from eventface.training.calibrate import fit_platt
from eventface.training.gradients import backpropagate
from eventface.training.snapshots import Snapshot
from eventface.training.train import split_by_file


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for folder in ("videos", "no_face"):
        (root / folder).mkdir()
    write_labelled_photos(root / "photos")
    for name in ("coffee", "brick"):
        cv2.imwrite(str(root / "no_face" / f"{name}.png"), getattr(skimage.data, name)())
    for number in range(2):
        shots = scene(lambda s, n=number: [sway(s + n, height=70 + 20 * n)], 1.2, frame_us=40_000)
        write_labelled_video(root / "videos" / f"{number}.mp4", shots)
    return root


def test_gradients_match_finite_differences(rng):
    shapes = ((4, 4, 16, 2), (3, 16, 32, 2), (2, 32, 16, 1))
    layers = [
        Layer(rng.standard_normal((k, k, a, b), "f4") / k / a**0.5, rng.random(b, "f4"), stride)
        for k, a, b, stride in shapes
    ]
    batch, upstream = rng.standard_normal((7, 12, 12, 4), "f4"), rng.standard_normal((7, 16), "f4")
    gradients = backpropagate(layers, Network(layers).trace(batch), upstream)
    for layer, gradient in zip(layers, gradients, strict=True):
        for values, slope in ((layer.weights, gradient[:-1]), (layer.bias, gradient[-1])):
            direction = slope.reshape(values.shape) / np.linalg.norm(slope)
            direction += rng.normal(0, values.size**-0.5, values.shape)
            losses = []
            for step in (1e-3, -2e-3, 1e-3):
                values += step * direction
                losses.append((Network(layers)(batch)[:, 0, 0] * upstream).sum())
            expected = slope.ravel() @ direction.ravel()
            assert (losses[0] - losses[1]) / 2e-3 == pytest.approx(expected, rel=0.02)


def test_a_round_of_adaboost_is_algorithm_1(rng):
    signs = np.repeat([1.0, -1.0], 50)
    peaks = rng.normal(size=(100, 6)) + np.outer(signs, [0, 0.2, 1.0, 0.1, 0, 0.3])
    weights = boost.distribution(rng.normal(size=100), signs)
    errors = {
        (learner, threshold): weights @ (np.where(peaks[:, learner] > threshold, 1, -1) != signs)
        for learner in range(6)
        for threshold in peaks[:, learner]
    }
    best = paper.sweep_thresholds(peaks, np.argsort(peaks, axis=0), signs * weights)
    assert errors[best] == pytest.approx(min(errors.values()))
    answers = np.where(peaks[:, best[0]] > best[1], 1.0, -1.0)
    assert boost.vote(answers, signs, weights) == pytest.approx(np.log(1 / errors[best] - 1) / 2)


def test_splits_go_by_file_and_keep_every_kind(data, rng):
    items = find_items([data])
    learning, held_out = split_by_file(items, 0.1, rng)
    assert sorted(item.path for item in learning + held_out) == sorted(item.path for item in items)
    assert sorted(item.path.parent.name for item in held_out) == ["no_face", "videos"]


def test_training_from_nothing_learns_a_face(cli, tmp_path, data):
    done = cli("train", data, "-o", "m.npz", "--scenes", 500, "--steps", 250, "--filters", 4)
    assert "Fitting layers: 250 of 250" in done.stderr
    figures = dict(line.rsplit(maxsplit=1) for line in done.stdout.splitlines())
    assert float(figures["AP50"]) > 0.7
    assert len(load_model(tmp_path / "m.npz").cascade.votes) == 4
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_the_same_seed_gives_the_same_model(tmp_path, data):
    def weights(name, seed):
        settings = TrainingSettings(seed=seed, scenes=40, steps=5, filters=2, validation=0)
        assert eventface.train([data], tmp_path / name, settings) is None
        model = load_model(tmp_path / name)
        return model.cascade.filters.tobytes() + model.stage3[0].weights.tobytes()

    assert weights("a.npz", 1) == weights("b.npz", 1) != weights("c.npz", 2)


def test_the_shipped_model_learns_the_boxes_of_a_users_recordings(tmp_path):
    """These labels are wider than the shipped model's boxes, so learning from them shows."""

    def widen(recording):
        labels = read_labels(labels_path_for(recording)).faces
        for rows in labels.values():
            rows[:, [0, 2]] += rows[:, [2]] * (-0.15, 0.3)
        write_labels(labels_path_for(recording), labels)

    for number in range(3):
        shots = scene(lambda s, n=number: [sway(s + n, height=80 + 5 * n)], 1.5)
        save_recording(shots, tmp_path / f"{number}.aedat4", SensorSettings(seed=number))
        widen(tmp_path / f"{number}.aedat4")
    settings = TrainingSettings(start_from="default", scenes=60, steps=300)
    after = eventface.train([tmp_path], tmp_path / "m.npz", settings)
    before = eventface.evaluate([run.sequence.name for run in after.runs])
    assert after.figures.ap50_95 > before.figures.ap50_95 + 0.1


def test_the_paper_preset_trains_and_runs(tmp_path, data):
    for path in (DEMO_RECORDING, labels_path_for(DEMO_RECORDING)):
        shutil.copy(path, tmp_path)
    settings = TrainingSettings(preset="paper", validation=0, filters=10)
    eventface.train([data / "videos", tmp_path], tmp_path / "paper.npz", settings)
    assert len(load_model(tmp_path / "paper.npz").stage3.votes) == 10
    figures = eventface.evaluate([DEMO_RECORDING], Settings(model=tmp_path / "paper.npz")).figures
    assert figures.ap50 > 0.1


def test_calibration_finds_the_likelihood_ratio_whatever_the_classes_shares(rng):
    """Between unit Gaussians at 3 and 1, its logarithm is 2x - 4."""
    is_face = rng.random(40_000) < 0.1
    calibration = fit_platt(rng.normal(1 + 2 * is_face), is_face)
    assert (calibration.slope, calibration.intercept) == pytest.approx((2, -4), rel=0.05)
    assert fit_platt(rng.normal(size=100), np.arange(100) < 5) is None


def test_calibration_undoes_a_shift_of_a_models_scores(tmp_path, data):
    def calibrated(name, shift):
        model = load_model()
        model.stage3[-1].bias[0] += shift
        model.save(tmp_path / name)
        settings = TrainingSettings(preset="calibration", start_from=tmp_path / name, scenes=150)
        eventface.train(data, tmp_path / f"calibrated {name}", settings)
        return list(
            eventface.detect(DEMO_RECORDING, Settings(model=tmp_path / f"calibrated {name}"))
        )

    plain, raised = calibrated("a.npz", 0), calibrated("b.npz", 6)
    assert sum(len(result.faces) for result in plain) > 70
    assert [len(result.faces) for result in raised] == [len(result.faces) for result in plain]
    assert raised[-1].faces[0].score == pytest.approx(plain[-1].faces[0].score, abs=0.01)


def test_an_ignored_face_is_neither_learnt_nor_background():
    faces = draw_heads([(60, 60, 50), (160, 60, 50)])[1]
    faces[1, IGNORE] = 1
    snapshot = Snapshot.of(np.ones((128, 256, 4), np.float32), faces)
    np.testing.assert_array_equal([snapshot.faces, snapshot.unclear], faces[:, None, :4])


def test_data_without_faces_is_refused(tmp_path, data):
    with pytest.raises(eventface.EventfaceError, match="no labelled face"):
        eventface.train([data / "no_face"], tmp_path / "m.npz")
