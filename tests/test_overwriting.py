"""What --overwrite may replace, and what a run that fails leaves behind."""

import os
import shutil
import socket
import subprocess
import sys

import cv2
import event_files
import numpy as np
import pytest
from helpers import SIZE, scene, sway, write_labelled_video, write_video

import eventface
from eventface import DEMO_RECORDING, EventfaceError
from eventface.formats.labels import labels_path_for

LABELS = "t_us,x,y,w,h\n1,2,3,4,5\n"
needs_full_disk = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def clip_of(path, *places):
    shots = scene(lambda s: [sway(s, x, 130, 80) for x in places], 0.3, frame_us=40_000)
    return write_video(path, [shot.image for shot in shots])


@pytest.mark.parametrize("options", [[], ["--images"]])
def test_crops_replace_only_earlier_crops(cli, tmp_path, options):
    folder = tmp_path / "crops"
    (folder / "track_2024").mkdir(parents=True)
    own = (
        "track_100m_final.mp4",
        "track_2023.mp4",
        "track_2024/1.png",
        "track_2024/000000000001.png",
    )
    for name in own:
        (folder / name).write_text("mine")
    clip_of(tmp_path / "two.mp4", 90, 250)
    clip_of(folder / "track_day.mp4", 170)
    before = contents(folder)
    cli("crop", "two.mp4", "--crops", "crops", "--overwrite", *options)
    assert len(list(folder.glob("track_000*"))) == 2
    cli("crop", "crops/track_day.mp4", "--crops", "crops", "--overwrite", *options)
    assert [path.stem for path in folder.glob("track_000*")] == ["track_0001"]
    assert before.items() <= contents(folder).items()


@pytest.mark.parametrize("options", [[], ["--images"]])
def test_crops_never_replace_their_input(cli, tmp_path, options):
    clip_of(tmp_path / "one.mp4", 170)
    cli("crop", "one.mp4", "--crops", "crops", *options)
    before, (crop,) = contents(tmp_path / "crops"), (tmp_path / "crops").glob("track_*")
    (tmp_path / f"link{crop.suffix}").symlink_to(crop)
    for source in (crop, f"link{crop.suffix}"):
        done = cli("crop", source, "--crops", "crops", "--overwrite", expect=1)
        assert "could take its place" in done.stderr
    cli("crop", "one.mp4", "--crops", "crops", "-o", "no/a.csv", "--overwrite", expect=1)
    assert contents(tmp_path / "crops") == before


@pytest.mark.parametrize("extension", ["csv", "npy", "mp4", "txt"])
def test_a_folder_run_spares_what_lies_beside_its_recordings(cli, tmp_path, extension):
    (folder := tmp_path / "in").mkdir()
    for name in "ab":
        shutil.copy(DEMO_RECORDING, folder / f"{name}.aedat4")
    (folder / "a.csv").write_text(LABELS)
    np.save(folder / "a_bbox.npy", np.ones(2, [(name, "f4") for name in "txywh"]))
    (folder / "a.txt").write_text("Notes.")
    (folder / "a.mp4").write_text("The video that it was made from.")
    before = contents(folder)
    for _ in range(2):
        done = cli("detect", "in", "-o", "in", "--overwrite", "--format", extension, expect=3)
        assert "2 recordings: 1 done, 1 failed" in done.stderr
    assert before.items() < contents(folder).items()


def test_a_folder_run_spares_other_recordings_and_labels_elsewhere(cli, tmp_path, thin_events):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    shutil.copy(DEMO_RECORDING, tmp_path / "in" / "a.aedat4")
    event_files.OTHERS["metavision.csv"](tmp_path / "in" / "sub" / "a.csv", thin_events, SIZE)
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels" / "a.csv").write_text(LABELS)
    before = contents(tmp_path)
    for out, cause in (("in/sub", "is a recording"), ("labels", "holds labels")):
        done = cli("detect", "in", "-o", out, "--overwrite", "--size", "346x260", expect=3)
        assert cause in done.stderr
    assert before.items() < contents(tmp_path).items()


@needs_full_disk
@pytest.mark.parametrize("fault", ["output", "full disk", "recording", "port", "no result"])
def test_a_run_that_fails_before_its_first_result_changes_nothing(cli, tmp_path, fault):
    olds = ("a.csv", "a.json", "a_bbox.npy", "a.mp4", "a.aedat4")
    for name in olds:
        (tmp_path / name).write_text("precious")
    (tmp_path / "lost.csv").symlink_to("nowhere/a.csv")
    (tmp_path / "lost.aedat4").symlink_to("nowhere/a.aedat4")
    (tmp_path / "full.csv").symlink_to("/dev/full")
    (tmp_path / "cut.aedat4").write_bytes(DEMO_RECORDING.read_bytes()[:3000])
    before = contents(tmp_path)
    outputs = [part for name in (*olds[:-1], "new.csv", "new.gif") for part in ("-o", name)]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        paced = [DEMO_RECORDING, "--realtime", "--record"]
        arguments = {
            "output": [*paced, "a.aedat4", "-o", "lost.csv"],
            "full disk": [*paced, "a.aedat4", "-o", "full.csv"],
            "recording": [*paced, "lost.aedat4"],
            "port": [*paced, "a.aedat4", "--show", "--port", taken.getsockname()[1]],
            "no result": ["cut.aedat4"],
        }[fault]
        cli("detect", *outputs, *arguments, "--overwrite", expect=3 if fault == "no result" else 1)
    assert contents(tmp_path) == before


def test_a_shorter_result_keeps_nothing_of_the_old(cli, tmp_path):
    for name in ("a.csv", "a.json"):
        (tmp_path / name).write_text("old" * 100_000)
    cli("detect", DEMO_RECORDING, "-o", "a.csv", "-o", "a.json", "--overwrite")
    assert b"old" not in b"".join(contents(tmp_path).values())


def test_simulate_leaves_no_labels_of_the_video_before(tmp_path):
    shots = list(scene(lambda s: [sway(s)], 0.1))
    eventface.simulate(write_labelled_video(tmp_path / "one.mp4", shots), tmp_path / "a.aedat4")
    cv2.imwrite(str(tmp_path / "two.png"), shots[0].image)
    (tmp_path / "a.aedat4").unlink()
    with pytest.raises(EventfaceError, match=r"a\.labels\.csv: exists already"):
        eventface.simulate(tmp_path / "two.png", tmp_path / "a.aedat4")
    eventface.simulate(tmp_path / "two.png", tmp_path / "a.aedat4", photo_us=40_000, overwrite=True)
    assert not labels_path_for(tmp_path / "a.aedat4").exists()


@needs_full_disk
@pytest.mark.parametrize("command", ["detect", "info", "evaluate"])
def test_a_full_standard_output_is_one_line(tmp_path, command):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "eventface",
                command,
                DEMO_RECORDING,
                *["-q"] * (command != "info"),
            ],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
        )
    assert done.stderr == "eventface: standard output: No space left on device\n"
    assert done.returncode == 1


@pytest.mark.skipif(sys.platform != "linux", reason="gives up root's rights with setpriv")
@pytest.mark.parametrize(
    "arguments",
    [
        ["detect", DEMO_RECORDING, "-o", "shut/a.csv"],
        ["detect", DEMO_RECORDING.parent, "-o", "shut/results"],
        ["detect", "shut", "-o", "results"],
        ["detect", "shut/a.aedat4"],
        ["evaluate", DEMO_RECORDING, "-o", "shut/report"],
        ["crop", "a.mp4", "--crops", "shut/crops"],
    ],
)
def test_a_folder_without_permission_is_named(tmp_path, arguments):
    clip_of(tmp_path / "a.mp4", 170)
    (tmp_path / "shut").mkdir(0)
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    command = [*as_user, sys.executable, "-m", "eventface", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / "shut").chmod(0o700)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert any("shut" in line and "Permission denied" in line for line in done.stderr.splitlines())
