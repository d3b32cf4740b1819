import asyncio
import csv
import json
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
from helpers import SIZE, astronaut, random_events, write_aedat4

import eventface
from eventface import DEMO_RECORDING
from eventface.compute.boxes import iou
from eventface.formats.labels import labels_path_for, read_labels

HEADER = "t_us,branch,track_id,x,y,w,h,score"


def rows_of(results):
    return [
        dict(
            zip(
                HEADER.split(","),
                (r.t_us, r.branch, f.track_id, f.x, f.y, f.w, f.h, f.score),
                strict=True,
            )
        )
        for r in results
        for f in r.faces
    ]


def test_demo_follows_the_face_and_writes_a_video(cli, tmp_path, demo_results):
    done = cli("demo")
    assert "(simulated)" in done.stderr
    assert "1 track;" in done.stderr
    with av.open(str(tmp_path / "eventface-demo.mp4")) as video:
        frames = list(video.decode(video=0))
    assert len(frames) == len(demo_results)
    assert frames[-1].time == pytest.approx(1.58)
    assert DEMO_RECORDING.stat().st_size <= 3_000_000
    labels = read_labels(labels_path_for(DEMO_RECORDING)).faces
    assert all(iou(r.faces[0].box, labels[r.t_us][0, :4]) > 0.6 for r in demo_results[5:])


def test_stdout_csv_jsonl_and_python_agree(cli, tmp_path, demo_results):
    expected = rows_of(demo_results)
    printed = cli("detect", DEMO_RECORDING).stdout
    assert [json.loads(line) for line in printed.splitlines()] == expected
    assert not cli("detect", DEMO_RECORDING, "-o", "a.CSV", "-o", "a.jsonl").stdout
    assert (tmp_path / "a.jsonl").read_text() == printed
    with (tmp_path / "a.CSV").open() as file:
        assert list(csv.DictReader(file)) == [{k: str(v) for k, v in r.items()} for r in expected]


def test_async_for_gives_the_same_results(demo_results):
    async def collect():
        return [result async for result in eventface.detect(DEMO_RECORDING)]

    assert asyncio.run(collect()) == demo_results


@pytest.mark.parametrize("count", [0, 500])
def test_no_face_gives_the_header_alone(cli, tmp_path, rng, count):
    write_aedat4(tmp_path / "noise.aedat4", random_events(rng, count, (65, 49), 10**5), (65, 49))
    cli("detect", "noise.aedat4", "-o", "a.csv", "-o", "a.mp4")
    assert (tmp_path / "a.csv").read_text() == HEADER + "\n"
    with av.open(str(tmp_path / "a.mp4")) as video:
        assert list(video.decode(video=0))


def test_options_win_over_the_settings_file(cli, tmp_path):
    (tmp_path / "s.toml").write_text('window_us = "50ms"\r\nend_us = "1s"\r\n', "utf-8-sig")
    done = cli("detect", DEMO_RECORDING, "--config", "s.toml", "--window", "10ms", "--start", ".5s")
    times = [json.loads(line)["t_us"] for line in done.stdout.splitlines()]
    assert set(np.diff(times)) == {10_000}
    assert 500_000 < times[0] < 700_000
    assert 1_000_000 <= times[-1] <= 1_010_000


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["missing.aedat4"], 1, "missing.aedat4: No such file"),
        ([DEMO_RECORDING, "--window", "20"], 2, "--window: '20' needs a number and a unit"),
        ([DEMO_RECORDING, "--min-score", "7"], 2, "--min-score"),
        ([DEMO_RECORDING, "--start", "2s", "--end", "1s"], 2, "after the start"),
        ([DEMO_RECORDING, "-o", "a.xls"], 2, "a.xls: the extension must be one of .csv"),
        ([DEMO_RECORDING, "-o", "no/a.csv"], 1, "the folder no does not exist"),
        ([DEMO_RECORDING, "--model", DEMO_RECORDING], 1, "not an eventface model"),
        ([DEMO_RECORDING, "--size", "640x480"], 1, "states a sensor of 346x260"),
    ],
)
def test_a_failure_is_one_line(cli, tmp_path, arguments, code, cause):
    (line,) = cli("detect", *arguments, expect=code).stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked(cli, tmp_path):
    (tmp_path / "a.csv").write_text("precious")
    assert "--overwrite" in cli("detect", DEMO_RECORDING, "-o", "a.csv", expect=1).stderr
    assert (tmp_path / "a.csv").read_text() == "precious"
    cli("detect", DEMO_RECORDING, "-o", "a.csv", "--overwrite")
    assert (tmp_path / "a.csv").read_text().startswith(HEADER)

    shutil.copy(DEMO_RECORDING, tmp_path / "in.aedat4")
    (tmp_path / "link.csv").symlink_to("in.aedat4")
    done = cli("detect", "in.aedat4", "-o", "link.csv", "--overwrite", expect=1)
    assert "is an input" in done.stderr
    assert (tmp_path / "in.aedat4").read_bytes() == DEMO_RECORDING.read_bytes()


def test_a_damaged_file_is_processed_and_exits_3(cli, tmp_path, demo_results):
    (tmp_path / "cut.aedat4").write_bytes(DEMO_RECORDING.read_bytes()[:1_200_000])
    done = cli("detect", "cut.aedat4", expect=3)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(rows) > 20
    assert rows[:-1] == rows_of(demo_results)[: len(rows) - 1]
    assert "cut.aedat4: lost bytes" in done.stderr
    assert "cut short" in cli("info", "cut.aedat4", expect=3).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", ["full.csv", "full.mp4", "full.gif", "full.npy", "full.json"])
def test_a_full_disk_is_one_line(cli, tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    done = cli("detect", DEMO_RECORDING, "-o", name, "--overwrite", expect=1)
    assert done.stderr == f"eventface: {name}: No space left on device\n"


def test_a_closed_pipe_is_a_quiet_exit():
    command = [sys.executable, "-m", "eventface", "detect", DEMO_RECORDING]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_info_describes_a_simulated_photo(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "photo.jpg"), astronaut())
    cli("simulate", "photo.jpg", "-o", "a.aedat4", "--duration", "500ms", "--size", "240x180")
    summary = json.loads(cli("info", "a.aedat4", "--json").stdout)
    assert (summary["size"], summary["simulated"], summary["damage"]) == ([240, 180], True, [])
    assert summary["seconds"] == pytest.approx(0.5, abs=0.01)
    assert [name.split()[0] for name in summary["streams"]] == ["events", "frames"]
    assert 1 <= summary["hot_pixels"] <= 20


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (np.zeros((5, 4)), "structured array"),
        (np.zeros(5, [("t", "f8"), ("x", "i2"), ("y", "i2"), ("p", "?")]), "integer microseconds"),
        (([1, 2], [1], [1], [1]), "same length"),
    ],
)
def test_wrong_arrays_are_refused(events, cause):
    with pytest.raises(eventface.EventfaceError, match=cause):
        eventface.Detector(SIZE).update(events)
