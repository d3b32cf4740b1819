"""Live sources, on real sockets on loopback. No test here needs, or has had, a camera."""

import asyncio
import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from types import SimpleNamespace
from unittest import mock

import av
import dv_processing as dv
import numpy as np
import pytest
from helpers import SIZE, assert_same_events, scene, start, sway
from streams import ScriptedFeed, serving

import eventface
from eventface import DEMO_RECORDING, DamagedInputError, EventfaceError, SensorSettings, Settings
from eventface.core.events import Events, as_events, join, select
from eventface.core.results import Frame
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.pipeline.harness import free_port
from eventface.pipeline.run import Run
from eventface.simulation.save import save_recording
from eventface.sources import open_source
from eventface.sources.live import backlog, dv_child, dv_feed
from eventface.sources.live.feed import Arrival


def at(*times_us):
    return as_events((times_us, *[[5] * len(times_us)] * 3))


def test_tcp_gives_the_rows_of_a_replay_and_so_does_its_recording(
    tmp_path, patient, demo_results, demo_events
):
    with serving() as (server, address):
        assert list(eventface.detect(address, record=tmp_path / "raw.aedat4")) == demo_results
        assert server.wait(10) == 0
    assert_same_events(join(open_source(tmp_path / "raw.aedat4").packets()), demo_events)
    assert list(eventface.detect(tmp_path / "raw.aedat4")) == demo_results


def test_frames_come_over_a_second_port(tmp_path, patient):
    shots = list(scene(lambda s: [sway(s)], 0.4, frame_us=40_000))
    save_recording(shots, tmp_path / "in.aedat4", SensorSettings())
    port = free_port()
    with serving(tmp_path / "in.aedat4", "--frames-port", port) as (_, address):
        list(eventface.detect(f"{address}?frames={port}", record=tmp_path / "out.aedat4"))
    recording = dv.io.MonoCameraRecording(str(tmp_path / "out.aedat4"))
    frames = list(iter(recording.getNextFrame, None))
    assert [frame.timestamp for frame in frames] == [shot.t_us for shot in shots]
    np.testing.assert_array_equal(frames[3].image, shots[3].image)


def test_realtime_paces_a_file(patient, demo_results):
    run = eventface.detect(DEMO_RECORDING, realtime=True).open()
    began = time.monotonic()
    assert list(run) == demo_results
    assert time.monotonic() - began >= 1.59


def test_looping_runs_time_on(patient):
    with serving(DEMO_RECORDING, "--loop", "--speed", 2) as (server, address):
        results = list(eventface.detect(address, Settings(end_us="4s")))
        assert [result.t_us for result in results] == list(range(20_000, 4_000_001, 20_000))
        server.send_signal(signal.SIGINT)
        assert server.wait(5) == 0


def test_async_for_leaves_the_event_loop_free(patient, demo_results):
    async def watch(address):
        turns = 0

        async def count_turns():
            nonlocal turns
            while True:
                turns += 1
                await asyncio.sleep(0.002)

        counter = asyncio.create_task(count_turns())
        seen = [(result, turns) async for result in eventface.detect(address)]
        counter.cancel()
        return seen

    with serving() as (_, address):
        results, turns = zip(*asyncio.run(watch(address)), strict=True)
    assert list(results) == demo_results
    assert turns[0] > 5  # even while connecting
    assert turns[-1] - turns[0] > len(results)


def test_windows_close_on_time_in_silence_and_a_late_packet_joins_the_open_one():
    run = Run(ScriptedFeed((0, at(1000)), (0.6, at(30_000, 31_000))), Settings())
    seen = [(result.t_us, run.statistics.events) for result in run]
    ends = [t_us for t_us, _ in seen]
    assert ends == list(range(20_000, ends[-1] + 1, 20_000))
    assert sum(events == 1 for _, events in seen) >= 10
    assert (run.statistics.events, run.statistics.late_events) == (3, 2)


@pytest.mark.parametrize("then_us", [5_000, 3_610_000_000], ids=["reset", "an hour later"])
def test_a_jump_of_the_clock_starts_a_new_grid(patient, then_us):
    run = Run(ScriptedFeed((0, at(10_000_000)), (0, at(then_us, then_us + 20_000))), Settings())
    new_us = then_us // 20_000 * 20_000
    assert [result.t_us for result in run] == [10_020_000, new_us + 20_000, new_us + 40_000]
    assert run.faults() == [f"the clock jumped to {then_us} us"]


def test_a_slow_consumer_skips_scans_then_drops_and_both_are_counted(demo_events):
    run = eventface.detect(DEMO_RECORDING, realtime=True)
    for _ in run:
        time.sleep(0.06)
    statistics = run.statistics
    assert statistics.skipped_scans > 0
    assert statistics.dropped_events > 0
    assert statistics.events + statistics.dropped_events == len(demo_events.t_us)


def test_the_backlog_is_bounded(demo_events):
    queue = backlog.Backlog()
    for _ in range(30):
        queue.put(Arrival(time.monotonic() + 60, demo_events))
    parts = [arrival.part for arrival in iter(lambda: queue.take(0), None)]
    kept = sum(len(part.t_us) for part in parts if isinstance(part, Events))
    assert 0 < kept <= backlog.MOST_EVENTS
    assert kept + queue.dropped_events == 30 * len(demo_events.t_us)


def test_info_samples_a_live_source(cli):
    with serving(DEMO_RECORDING, "--loop") as (_, address):
        summary = json.loads(cli("info", address, "--json").stdout)
    assert (summary["size"], summary["simulated"]) == (list(SIZE), True)
    assert summary["events"] > 0


def test_no_server_is_one_line(cli):
    port = free_port()
    done = cli("detect", f"tcp://127.0.0.1:{port}", expect=1)
    assert (
        done.stderr == f"eventface: tcp://127.0.0.1:{port}: no DV server answers on port {port}\n"
    )
    assert "expected tcp://HOST:PORT" in cli("detect", "tcp://127.0.0.1", expect=2).stderr


def test_a_server_that_never_speaks_is_given_up(monkeypatch):
    monkeypatch.setattr(dv_feed, "SILENT_SERVER_S", 1.5)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(EventfaceError, match="sent no DV stream"),
    ):
        list(eventface.detect(f"tcp://127.0.0.1:{silent.getsockname()[1]}"))


def test_a_server_that_dies_ends_the_run_unless_asked_to_reconnect():
    port = free_port()
    with serving(DEMO_RECORDING, "--loop", port=port) as (server, address):
        for result in eventface.detect(address):
            if result.t_us == 200_000:
                server.kill()
        assert 200_000 <= result.t_us < 5_000_000

    with contextlib.ExitStack() as servers:
        server, address = servers.enter_context(serving(DEMO_RECORDING, "--loop", port=port))
        run, ids = eventface.detect(address, reconnect=True), []
        for result in run:
            ids += [face.track_id for face in result.faces if face.track_id not in ids]
            if ids and server.poll() is None:
                server.kill()
                server.wait()
                servers.enter_context(serving(DEMO_RECORDING, "--loop", port=port))
            if ids and result.faces and run.statistics.reconnections:
                break
        assert result.faces[0].track_id > ids[0]


def test_an_input_that_stops_is_an_unplugged_camera():
    """A network reader stands in for the camera: the code after opening is the same."""
    with serving(DEMO_RECORDING, "--speed", 4) as (_, address):
        run = eventface.detect(address).open()
        run.source._request = dv_feed.parse_address("camera")
        with pytest.raises(DamagedInputError, match="unplugged"):
            list(run)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_live_run_and_leaves_valid_outputs(tmp_path, number):
    outputs = (
        "-o",
        tmp_path / "a.csv",
        "-o",
        tmp_path / "a.mp4",
        "--record",
        tmp_path / "a.aedat4",
    )
    with (
        serving(DEMO_RECORDING, "--loop") as (_, address),
        start("detect", address, *outputs) as run,
    ):
        while not (tmp_path / "a.csv").exists() or (tmp_path / "a.csv").stat().st_size < 500:
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(number)
        assert run.wait(10) == 0
        assert "Wrote" in run.stderr.read()
    assert {line.count(",") for line in (tmp_path / "a.csv").read_text().splitlines()} == {7}
    with av.open(str(tmp_path / "a.mp4")) as video:
        assert len(list(video.decode(video=0))) >= 8
    assert len(dv.io.MonoCameraRecording(str(tmp_path / "a.aedat4")).getNextEventBatch())


def test_leaving_the_loop_releases_the_source():
    before = threading.active_count()
    with serving(DEMO_RECORDING, "--loop") as (_, address):
        run = eventface.detect(address)
        for _ in run:
            break
        assert run.source._child.poll() is not None
    time.sleep(0.1)
    assert threading.active_count() <= before


@pytest.mark.skipif(bool(dv.io.camera.discover()), reason="a camera is attached")
def test_no_camera_is_said_plainly(cli):
    message = cli("detect", "camera", expect=1).stderr
    assert "camera: no camera was found" in message
    assert ("udev" in message) == (sys.platform == "linux")


def test_camera_calls_fit_the_installed_library():
    """The stand-in has only the real class's methods, and the signatures are the real ones."""
    cameras = dv.io.camera
    camera = mock.NonCallableMock(spec=cameras.CameraInputBase)
    found = [
        mock.NonCallableMock(spec=cameras.USBDevice.DeviceDescriptor, serialNumber=s) for s in "AB"
    ]
    library = SimpleNamespace(
        io=SimpleNamespace(camera=SimpleNamespace(discover=lambda: found, open={"B": camera}.get))
    )
    with pytest.raises(EventfaceError, match="one of: camera:A, camera:B"):
        dv_child.open_camera(library, None)
    assert dv_child.open_camera(library, "B") is camera
    camera.setTimeInterval.assert_called_once_with(dv_child.CAMERA_PACKET)
    assert hasattr(cameras.USBDevice.DeviceDescriptor, "serialNumber")
    assert "open(serialNumber: str" in cameras.open.__doc__
    assert "timeInterval: datetime.timedelta" in cameras.CameraInputBase.setTimeInterval.__doc__
    reads = (
        "getNextEventBatch",
        "getNextFrame",
        "isRunning",
        "getCameraName",
        "getEventResolution",
    )
    for name in (*reads, "isEventStreamAvailable", "isFrameStreamAvailable"):
        assert re.search(rf"{name}\(self: [\w.]+\) ->", getattr(cameras.DAVIS, name).__doc__)


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_writer_agrees_with_dv_processing(tmp_path, rng, demo_events, shape, dtype):
    image = rng.integers(np.iinfo(dtype).max, size=shape).astype(dtype)
    events = select(demo_events, (demo_events.x < 8 * 30) & (demo_events.t_us % 50 == 0))
    events = events._replace(x=events.x % 8, y=events.y % 6)
    writer = Aedat4Writer(tmp_path / "a.aedat4", (8, 6), "<&camera>", frames=True)
    for first in range(0, len(events.t_us), 100):
        writer.write(select(events, slice(first, first + 100)))
    writer.write(Frame(77, image))
    writer.close()
    recording = dv.io.MonoCameraRecording(str(tmp_path / "a.aedat4"))
    assert recording.getCameraName() == "<&camera>"
    wanted = select(events, (events.t_us >= 500_000) & (events.t_us < 900_000))
    assert_same_events(as_events(recording.getEventsTimeRange(500_000, 900_000)), wanted)
    np.testing.assert_array_equal(
        recording.getNextFrame().image, image[..., ::-1] if len(shape) == 3 else image
    )
    (frame,) = [
        part for part in open_source(tmp_path / "a.aedat4").parts() if isinstance(part, Frame)
    ]
    np.testing.assert_array_equal(frame.image, image)


@pytest.mark.parametrize("options", [["--no-max-rate"], ["--no-max-rate", "--tcp"]])
def test_bench_gives_a_table_json_and_a_plot(cli, tmp_path, options):
    done = cli("bench", "--duration", "1s", "-o", "b.json", "-o", "b.png", *options)
    report = json.loads((tmp_path / "b.json").read_text())
    latency = report["milliseconds"]["latency"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]
    assert list(report["milliseconds"]) == ["latency", "wait", "surface", "follow", "scan"]
    assert (report["windows"], report["data"]) == (50, "simulated")
    assert "p99" in done.stdout
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")


def test_serve_names_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with start("serve", DEMO_RECORDING, "--port", port) as server:
            assert server.stderr.read().startswith(f"eventface: port {port}: ")
            assert server.wait(10) == 1


def test_the_warm_up_leaves_no_kernel_to_load_in_a_live_run():
    script = """
import gc, numba, eventface
from eventface.pipeline.live import warm_up

def loaded():
    kernels = [k for k in gc.get_objects() if type(k) is numba.core.registry.CPUDispatcher]
    return {(k.__name__, s) for k in kernels for s in k.signatures}

warm_up(eventface.Settings(), frames=False)
before = loaded()
list(eventface.detect(eventface.DEMO_RECORDING, eventface.Settings(branch="events", min_face=16)))
assert "mirror" in dict(before) and loaded() == before, loaded() - before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
