"""Each output format, read back with its own ecosystem's reader."""

import json
import time

import motmetrics
import numpy as np
import pytest
from helpers import start
from PIL import Image
from pycocotools.coco import COCO

from eventface import DEMO_RECORDING
from eventface.formats.labels import read_labels

ROW_FILES = ("a.csv", "a.jsonl", "a.txt", "a_bbox.npy", "a.json")


def options(folder, names):
    return [part for name in names for part in ("-o", folder / name)]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    with start("detect", DEMO_RECORDING, *options(folder, (*ROW_FILES, "a.gif"))) as run:
        assert run.wait(200) == 0
    return folder


@pytest.fixture
def rows(demo_results):
    return [(n, r.t_us, face) for n, r in enumerate(demo_results, 1) for face in r.faces]


def test_prophesee_bbox(written, rows):
    table = np.load(written / "a_bbox.npy")
    assert table.itemsize == 40
    assert [(name, table.dtype[name].str) for name in table.dtype.names] == [
        ("t", "<i8"),
        *((name, "<f4") for name in "xywh"),
        ("class_id", "<u4"),
        ("track_id", "<u4"),
        ("class_confidence", "<f4"),
    ]
    expected = [(t_us, *face.box, 0, face.track_id, face.score) for _, t_us, face in rows]
    np.testing.assert_allclose(table.tolist(), expected, rtol=1e-6)
    assert len(read_labels(written / "a_bbox.npy").faces) == len(rows)


def test_mot(written, rows):
    table = motmetrics.io.loadtxt(written / "a.txt", fmt="mot15-2D")
    assert list(table.index) == [(number, face.track_id) for number, _, face in rows]
    np.testing.assert_allclose(
        table[["X", "Y", "Width", "Height"]], [face.box for *_, face in rows]
    )


def test_coco(written, rows, demo_results):
    coco = COCO(written / "a.json")
    assert len(coco.imgs) == len(demo_results)
    found = [
        (coco.imgs[a["image_id"]]["t_us"], a["bbox"])
        for a in coco.loadAnns(coco.getAnnIds(catIds=1))
    ]
    assert found == [(t_us, face.box.tolist()) for _, t_us, face in rows]


def test_gif(written):
    with Image.open(written / "a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["duration"]) == ((346, 260), 40, 40)
        gif.seek(20)
        red, _, blue = np.asarray(gif.convert("RGB"), int).transpose(2, 0, 1)
    assert 500 < (red - blue > 100).sum() < 5000  # the box, on grey


def test_a_killed_run_leaves_its_rows_readable(tmp_path):
    with start("detect", DEMO_RECORDING, "--realtime", *options(tmp_path, ROW_FILES)) as run:
        while not (tmp_path / "a.json").exists() or (tmp_path / "a.json").stat().st_size < 2000:
            assert run.poll() is None
            time.sleep(0.007)
    counts = [
        len(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1, usecols=7)),
        len([json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]),
        len(motmetrics.io.loadtxt(tmp_path / "a.txt", fmt="mot15-2D")),
        len(np.load(tmp_path / "a_bbox.npy")),
        len(COCO(tmp_path / "a.json").anns),
    ]
    assert 8 <= min(counts) >= max(counts) - 1
