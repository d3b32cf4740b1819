import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import time

import distributed
import event_files
import numpy as np
import pytest
from helpers import SIZE, random_events, start

from eventface import DEMO_RECORDING, Settings
from eventface.detection.model import load_model
from eventface.pipeline.harness import free_port
from eventface.pipeline.jobs import plan_jobs, receipt_of, run_job


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "in" / "day 2").mkdir(parents=True)
    for name in ("a.aedat4", "day 2/ü.AEDAT4"):
        shutil.copy(DEMO_RECORDING, tmp_path / "in" / name)
    (tmp_path / "in" / "notes.txt").write_text("Recorded on the 3rd, in room 12.\n")
    (tmp_path / "in" / "a.csv").write_text("t_us,x,y,w,h\n1,2,3,4,5\n")
    return tmp_path / "in"


def many(folder, count):
    for number in range(count):
        os.link(folder / "a.aedat4", folder / f"{number}.aedat4")


def results_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("[!.]*.csv")}


def wait_for_a_result(folder, process):
    while not list(folder.glob("[!.]*.csv")):
        assert process.poll() is None
        time.sleep(0.01)


def test_a_folder_gives_a_result_for_each_recording_past_bad_ones(cli, tmp_path, archive):
    (archive / "empty.aedat4").touch()
    (archive / "cut.aedat4").write_bytes(DEMO_RECORDING.read_bytes()[:1_000_000])
    done = cli("detect", "in", "-o", "out", "--jobs", 2, expect=3)
    assert "4 recordings: 1 damaged, 2 done, 1 failed" in done.stderr
    assert "empty.aedat4: the file is empty" in done.stderr
    cli("detect", DEMO_RECORDING, "-o", "one.csv")
    results = results_in(tmp_path / "out")
    assert set(results) == {"a.csv", "cut.csv", "day 2/ü.csv"}
    assert results["a.csv"] == results["day 2/ü.csv"] == (tmp_path / "one.csv").read_text()
    assert "1 damaged, 2 done before, 1 failed" in cli("detect", "in", "-o", "out", expect=3).stderr


def test_results_of_other_settings_and_other_files_are_left_alone(cli, tmp_path, archive):
    done = cli("detect", "in", "-o", "in", expect=3)
    assert "a.csv: exists already" in done.stderr
    assert (archive / "a.csv").read_text() == "t_us,x,y,w,h\n1,2,3,4,5\n"
    cli("detect", "in", "-o", "out")
    assert "2 failed" in cli("detect", "in", "-o", "out", "--window", "10ms", expect=1).stderr
    assert "2 done." in cli("detect", "in", "-o", "out", "--window", "10ms", "--overwrite").stderr


def test_a_killed_run_resumes_and_keeps_no_partial_result(cli, tmp_path, archive):
    many(archive, 20)
    with start("detect", archive, "-o", tmp_path / "out", "--jobs", 2) as run:
        wait_for_a_result(tmp_path / "out", run)
    time.sleep(0.3)
    finished = len(results_in(tmp_path / "out"))
    assert (
        f"{22 - finished} done, {finished} done before" in cli("detect", "in", "-o", "out").stderr
    )
    results = results_in(tmp_path / "out")
    assert (len(results), len(set(results.values()))) == (22, 1)
    assert not list((tmp_path / "out").rglob("*.partial*"))


@contextlib.contextmanager
def dask(*arguments):
    command = [
        sys.executable,
        "-m",
        "dask",
        *map(str, arguments),
        "--host",
        "127.0.0.1",
        "--no-dashboard",
    ]
    with subprocess.Popen(
        [*command, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_dask_cluster_survives_the_loss_of_a_worker(tmp_path, archive):
    many(archive, 20)
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = ("worker", address, "--nthreads", 1, "--no-nanny")
    with dask("scheduler", "--port", port), dask(*worker) as doomed, dask(*worker):
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        with start("detect", archive, "-o", tmp_path / "out", "--scheduler", address) as run:
            wait_for_a_result(tmp_path / "out", run)
            doomed.kill()
            assert len(results_in(tmp_path / "out")) < 22
            assert run.wait(120) == 0
    results = results_in(tmp_path / "out")
    assert (len(results), len(set(results.values()))) == (22, 1)


def test_every_file_is_processed_or_named_and_side_tables_are_no_failures(
    cli, tmp_path, archive, rng
):
    events = random_events(rng, 20_000, SIZE, 200_000)
    (tmp_path / "elsewhere").mkdir()
    (archive / "linked").symlink_to(tmp_path / "elsewhere")
    (archive / "day 2" / "loop").symlink_to(archive)
    event_files.aedat2(archive / "linked" / "old.aedat2", events, SIZE)
    event_files.aedat2(archive / "no extension", events, SIZE)
    for name in ("notes.csv", "pandas.csv", "rpg.txt"):
        event_files.OTHERS[name](archive / f"table {name}", events, SIZE)
    seconds = np.arange(2000)[:, None] / 200
    np.savetxt(archive / "imu.txt", np.hstack([seconds, rng.normal(size=(2000, 6))]))
    np.savetxt(
        archive / "gyro.csv", np.hstack([seconds, rng.normal(size=(2000, 3))]), delimiter=","
    )
    np.savetxt(archive / "groundtruth_rect.txt", rng.integers(200, size=(2000, 4)), "%d")
    np.savetxt(archive / "calib.txt", rng.normal(size=(1, 9)))
    np.save(archive / "timestamps.npy", seconds.ravel())
    np.savez(archive / "camera.npz", K=np.eye(3), pose=np.eye(4))
    (archive / "manual.pdf").write_bytes(b"%PDF")
    (archive / "empty.txt").touch()
    for number in range(30):
        (archive / f"{number}.png").touch()
    said = cli("detect", "in", "-o", "out").stderr
    tables = {"table notes.csv", "table pandas.csv", "table rpg.csv"}
    others = {"a.csv", "day 2/ü.csv", "linked/old.csv", "no extension.csv"}
    assert set(results_in(tmp_path / "out")) == tables | others
    assert set(re.findall(r"^skipped: .*/(.*?): ", said, re.MULTILINE)) == {
        *("a.csv", "notes.txt", "imu.txt", "gyro.csv", "groundtruth_rect.txt", "calib.txt"),
        *("timestamps.npy", "camera.npz", "manual.pdf", "empty.txt", "*.png"),
    }


def test_events_that_need_an_option_or_a_reader_are_failures(cli, tmp_path, archive, rng):
    table = event_files.table(random_events(rng, 20_000, SIZE, 200_000), "txypx")
    np.savetxt(archive / "five.txt", table, "%d")
    (archive / "drive.bag").write_bytes(b"#ROSBAG V2.0\n")
    (archive / "gone.aedat4").symlink_to("nowhere")
    assert "5 recordings: 2 done, 3 failed" in cli("detect", "in", "-o", "out", expect=3).stderr


def test_a_model_that_has_changed_is_not_done_before(cli, tmp_path, archive):
    run = ("detect", "in", "-o", "out", "--model", "mine.npz")
    model = load_model()
    model.save(tmp_path / "mine.npz")
    cli(*run)
    assert "2 done before" in cli(*run).stderr
    dataclasses.replace(model, training={"seed": 1}).save(tmp_path / "mine.npz")
    assert "from another input, model or settings" in cli(*run, expect=1).stderr


def test_a_receipt_may_lack_later_settings_but_not_its_weights(archive):
    def run():
        (job,) = plan_jobs(archive / "day 2", archive, ".csv", Settings(), overwrite=False).jobs
        return run_job(job).status

    assert run() == "done"
    receipt = json.loads(receipt_of(archive / "ü.csv").read_text())
    del receipt["origin"][2]["tracker"], receipt["origin"][2]["delay_us"]
    receipt_of(archive / "ü.csv").write_text(json.dumps(receipt))
    assert run() == "done before"
    del receipt["weights"]
    receipt_of(archive / "ü.csv").write_text(json.dumps(receipt))
    assert run() == "failed"
