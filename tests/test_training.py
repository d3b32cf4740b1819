import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import (
    draw_heads,
    needs_torch,
    scene,
    sway,
    write_labelled_photos,
    write_labelled_video,
)

import eventface
from eventface import DEMO_RECORDING, SensorSettings, Settings, TrainingSettings
from eventface.datasets.items import Item, find_items
from eventface.detection.model import load_model
from eventface.formats.labels import IGNORE, Labels, labels_path_for, read_labels, write_labels
from eventface.simulation.save import save_recording
from eventface.training import boost, paper
from eventface.training.calibrate import fit_platt
from eventface.training.snapshots import snapshot
from eventface.training.split import split_by_file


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


def test_the_photos_of_a_numbered_person_are_held_out_together(rng):
    names = [f"{f}/set_{person}_{f}.png" for person in range(20) for f in ("front", "side")]
    labels = Labels(None, {None: draw_heads([sway(0)])[1]})
    items = [Item(Path(name), "photo", labels) for name in names]
    learning, held_out = (
        {item.path.name.split("_")[1] for item in part} for part in split_by_file(items, 0.25, rng)
    )
    assert (len(learning), len(held_out)) == (15, 5)


@pytest.mark.parametrize(
    ("people", "parts"),
    [(["Ada", "Bo", "Cy Ada", "Bo"], [[0, 2], [1, 3]]), (["1", "1"], [[0], [1]])],
    ids=["linked", "all one"],
)
def test_files_whose_labels_name_one_person_are_held_out_together(tmp_path, rng, people, parts):
    for number, names in enumerate(people):
        (tmp_path / f"{number}.mp4").touch()
        rows = "".join(f"0,1,1,9,9,{name}\n" for name in names.split())
        (tmp_path / f"{number}.csv").write_text("frame,x,y,w,h,person\n" + rows)
    split = split_by_file(find_items(tmp_path), 0.1, rng)
    assert sorted([int(item.path.stem) for item in part] for part in split) == parts


def test_without_pytorch_training_gives_the_command_and_detection_works(monkeypatch, data):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(eventface.EventfaceError, match="pip install torch"):
        eventface.train(data, data / "m.npz")
    script = "import sys; sys.modules['torch'] = None; from eventface.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "detect", DEMO_RECORDING], capture_output=True, text=True
    )
    assert "1 track;" in done.stderr


@needs_torch
def test_training_from_nothing_learns_a_face(cli, tmp_path, data):
    effort = ("--scenes", 500, "--steps", 250, "--batch", 48, "--filters", 4)
    done = cli("train", data, "-o", "m.npz", *effort)
    assert "Fitting layers: 250 of 250" in done.stderr
    figures = dict(line.rsplit(maxsplit=1) for line in done.stdout.splitlines())
    assert float(figures["AP50"]) > 0.7
    assert len(load_model(tmp_path / "m.npz").cascade.votes) == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["eventface-scenes", "m.npz"]


@needs_torch
def test_the_same_seed_gives_the_same_model(tmp_path, data):
    def weights(name, seed):
        settings = TrainingSettings(
            seed=seed, scenes=40, steps=5, batch=16, filters=2, validation=0
        )
        assert eventface.train([data], tmp_path / name, settings) is None
        model = load_model(tmp_path / name)
        return model.cascade.filters.tobytes() + model.stage3[0].weights.tobytes()

    assert weights("a.npz", 1) == weights("b.npz", 1) != weights("c.npz", 2)


@needs_torch
def test_an_interrupted_run_goes_on_from_its_checkpoint(monkeypatch, tmp_path, data):
    monkeypatch.setattr("eventface.training.fit.STEPS_PER_CHECKPOINT", 2)
    settings, heard = TrainingSettings(scenes=40, steps=6, batch=16, filters=2, validation=0), []

    def interrupt(stage, done, total):
        if (stage, done) == ("Fitting layers", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        eventface.train(data, tmp_path / "m.npz", settings, progress=interrupt)
    so_far = load_model(tmp_path / "m.checkpoint.npz")
    with pytest.raises(eventface.EventfaceError, match=r"checkpoint\.npz: exists already"):
        eventface.train(data, tmp_path / "m.npz", settings.model_copy(update={"seed": 1}))
    eventface.train(data, tmp_path / "m.npz", settings, progress=lambda *step: heard.append(step))
    assert [done for stage, done, _ in heard if stage.startswith(("Fitting", "Boosting"))] == [5, 6]
    weights = [
        model.stage3[0].weights.ravel() for model in (so_far, load_model(tmp_path / "m.npz"))
    ]
    assert 0.99 < np.corrcoef(weights)[0, 1] < 1
    assert not list(tmp_path.glob("*checkpoint*"))


@needs_torch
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
    settings = TrainingSettings(start_from="default", scenes=60, steps=300, batch=48)
    after = eventface.train([tmp_path], tmp_path / "m.npz", settings)
    before = eventface.evaluate([run.sequence.name for run in after.runs])
    assert after.figures.ap50_95 > before.figures.ap50_95 + 0.1
    assert (after.before, after.is_better) == (before.figures, True)


@needs_torch
def test_fine_tuning_that_does_not_help_says_so(cli, tmp_path):
    for name in "ab":
        shutil.copy(DEMO_RECORDING, tmp_path / f"{name}.aedat4")
        shutil.copy(labels_path_for(DEMO_RECORDING), tmp_path / f"{name}.labels.csv")
    effort = ("--scenes", 1, "--steps", 1, "--batch", 8)
    printed = cli("train", ".", "--start-from", "default", *effort, "-o", "m.npz").stdout
    recall = eventface.evaluate(DEMO_RECORDING).figures.recall
    assert re.search(rf"recall +[\d.]+  \(before: {recall:.3f}\)", printed)
    assert "It is no better" in printed


def test_the_paper_preset_trains_and_runs(tmp_path, data):
    for path in (DEMO_RECORDING, labels_path_for(DEMO_RECORDING)):
        shutil.copy(path, tmp_path)
    settings = TrainingSettings(preset="paper", validation=0, filters=10)
    eventface.train([data / "videos", tmp_path], tmp_path / "paper.npz", settings)
    assert len(load_model(tmp_path / "paper.npz").stage3.votes) == 10
    figures = eventface.evaluate([DEMO_RECORDING], Settings(model=tmp_path / "paper.npz")).figures
    assert figures.ap50 > 0.1


@pytest.mark.parametrize("easy", [0, 100_000])
def test_calibration_finds_the_log_odds_however_much_easy_clutter_comes_too(rng, easy):
    """Between as many of unit Gaussians at 3 and 1, they are 2x - 4."""
    is_face = np.arange(40_000 + easy) < 20_000
    logits = np.r_[rng.normal(1 + 2 * is_face[:40_000]), rng.normal(-8, 1, easy)]
    calibration = fit_platt(logits, is_face, 1)
    assert (calibration.slope, calibration.intercept) == pytest.approx((2, -3), rel=0.05)
    assert fit_platt(rng.normal(size=100), np.arange(100) < 5, 0) is None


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
    _, *boxes = snapshot(np.ones((256, 256, 4), np.float32), faces)
    np.testing.assert_array_equal(boxes, faces[:, None, :4] / 2)


def test_a_face_with_nothing_but_noise_on_it_is_not_asked_for():
    faces, signal = draw_heads([(60, 60, 50), (160, 60, 50)])[1], np.zeros((256, 256))
    signal[:, :110] = 1
    _, *boxes = snapshot(np.ones((256, 256, 4), np.float32), faces, signal)
    np.testing.assert_array_equal(boxes, faces[:, None, :4] / 2)


@needs_torch
def test_data_without_faces_is_refused(tmp_path, data):
    with pytest.raises(eventface.EventfaceError, match="no labelled face"):
        eventface.train([data / "no_face"], tmp_path / "m.npz")


def test_a_teacher_is_refused_when_going_on_from_a_model(tmp_path, data):
    settings = TrainingSettings(start_from="default", teacher=True)
    with pytest.raises(eventface.EventfaceError, match="teacher is for training from nothing"):
        eventface.train(data, tmp_path / "m.npz", settings)
