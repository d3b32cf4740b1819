import json
from pathlib import Path

import numpy as np
import pytest
from helpers import draw_heads, sway

import eventface
from eventface import DEMO_RECORDING, EventfaceError, Settings
from eventface.core.bundled import DEFAULT_BACKBONE, DEFAULT_MODEL
from eventface.core.results import Frame
from eventface.detection.model import load_model
from eventface.frames.backbone import load_backbone
from eventface.pipeline.frame_branch import track_frames

RELEASED = Path(__file__).with_name("released")


def record(**fields):
    return np.frombuffer(json.dumps(fields).encode(), np.uint8)


def saved_with(path, **changes):
    arrays = dict(np.load(DEFAULT_MODEL)) | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def test_the_shipped_model_is_small_and_survives_saving(tmp_path):
    assert DEFAULT_MODEL.stat().st_size <= 2_000_000
    load_model().save(tmp_path / "copy.npz")
    copy, original = np.load(tmp_path / "copy.npz"), np.load(DEFAULT_MODEL)
    assert set(copy) == set(original)
    for name in original:
        np.testing.assert_array_equal(copy[name], original[name])


def test_the_model_of_version_1_finds_the_face():
    figures = eventface.evaluate(DEMO_RECORDING, Settings(model=RELEASED / "model.npz")).figures
    assert min(figures.recall, figures.precision) > 0.9
    assert load_model(RELEASED / "model.npz").training["scenes"] == 100_000


def test_a_paper_model_of_version_1_keeps_its_filters(tmp_path, rng):
    arrays = {
        n: a for n, a in np.load(RELEASED / "model.npz").items() if n[:5] not in ("weigh", "bias_")
    }
    metadata = json.loads(arrays["metadata"].tobytes()) | {"preset": "paper", "strides": []}
    paper = {"spectra": rng.random((3, 1, 48, 50)), "thresholds": np.ones(3), "votes": np.ones(3)}
    arrays |= {f"paper_{name}": array for name, array in paper.items()}
    np.savez(tmp_path / "m.npz", **arrays | {"metadata": record(**metadata)})
    np.testing.assert_allclose(load_model(tmp_path / "m.npz").stage3.spectra, paper["spectra"])
    assert len(list(eventface.detect(DEMO_RECORDING, Settings(model=tmp_path / "m.npz")))) > 70


@pytest.mark.parametrize("name", ["released", "a user's own"])
def test_a_backbone_of_version_1_finds_the_face(tmp_path, rng, name):
    path = RELEASED / "backbone.npz"
    if name != "released":
        stages = [{"stride": 4, "padding": 2, "pool": 3, "pool_stride": 2}]
        metadata = record(format_version=1, input="imagenet", patch=128, stages=stages)
        path, weights = tmp_path / "own.npz", rng.normal(0, 0.05, (11, 11, 3, 8))
        np.savez(path, metadata=metadata, weights_0=weights, bias_0=np.zeros(8))
    image, faces = draw_heads([sway(0)])
    ((face,),) = (r.faces for r in track_frames([Frame(0, image)], Settings(backbone=path)))
    assert faces[0, 0] < face.x + face.w / 2 < faces[0, 0] + faces[0, 2]


def test_a_verifier_survives_saving_and_must_reduce_its_square(tmp_path):
    load_backbone().save(tmp_path / "b.npz")
    arrays = dict(np.load(tmp_path / "b.npz"))
    np.testing.assert_equal(arrays, dict(np.load(DEFAULT_BACKBONE)))
    np.savez(tmp_path / "b.npz", **arrays | {"verifier_weights_5": np.zeros((3, 3, 128, 128))})
    with pytest.raises(EventfaceError, match=r"b\.npz: .*verifier does not reduce"):
        load_backbone(tmp_path / "b.npz")


def test_a_file_for_the_other_branch_is_refused_as_such():
    with pytest.raises(EventfaceError, match="not an eventface model: it is for the frames branch"):
        load_model(DEFAULT_BACKBONE)
    with pytest.raises(EventfaceError, match="backbone: it is for the events branch"):
        load_backbone(RELEASED / "model.npz")


def test_a_pickle_inside_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    path = saved_with(tmp_path / "m.npz", votes=np.array([Trap()], object))
    with pytest.raises(EventfaceError, match="not an eventface model"):
        load_model(path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"floors": None}, "lacks 'floors'"),
        ({"embedding_weights": np.zeros((5, 5, 96, 64))}, "embedding_weights should hold"),
        ({"biases": np.zeros(3)}, "biases should hold floats of shape"),
        ({"stage3_bias_0": np.zeros(17)}, "stage3_weights_0 should hold"),
        ({"stage2_bias_2": np.zeros(17)}, "stage2_weights_2 should hold"),
        ({"stage3_weights_1": np.zeros((3, 3, 5, 32))}, "stage3_weights_1 should hold"),
        ({"stage3_weights_5": np.zeros((2, 2, 128, 192))}, "stage3 does not reduce a patch"),
        ({"stage3_weights_5": np.zeros((5, 5, 128, 192))}, "too small for layer 5"),
        ({"stage3_bias_0": np.full(32, np.nan)}, "out of range"),
        ({"metadata": np.frombuffer(b"[1]", np.uint8)}, "not an eventface model"),
        ({"padding": np.zeros(70 * 2**20, np.uint8)}, "more than 64 MiB"),
        (
            {"metadata": np.frombuffer(json.dumps({"format_version": 9}).encode(), np.uint8)},
            "format_version",
        ),
    ],
)
def test_a_wrong_model_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(EventfaceError, match=rf"m\.npz: .*{cause}"):
        load_model(saved_with(tmp_path / "m.npz", **changes))
