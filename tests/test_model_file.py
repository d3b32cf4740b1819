import json

import numpy as np
import pytest

from eventface import EventfaceError
from eventface.core.bundled import DEFAULT_MODEL
from eventface.detection.model import load_model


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
        ({"biases": np.zeros(3)}, "biases should hold floats of shape"),
        ({"bias_0": np.zeros(17)}, "layer 0 does not fit"),
        ({"screen_bias_2": np.zeros(17)}, "screen layer 2 does not fit"),
        ({"weights_1": np.zeros((3, 3, 5, 32))}, "weights_1 should hold"),
        ({"bias_0": np.full(16, np.nan)}, "out of range"),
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
