"""Stalls, losses and reconnections. No test here needs, or has had, a camera."""

import io
import signal
import threading
import time

import dv_processing as dv
import numpy as np
import pytest
from helpers import (
    SIZE,
    assert_same_events,
    between,
    detect_all,
    draw_heads,
    event_store,
    random_events,
    start,
    write_aedat4,
)
from streams import ScriptedFeed, serving

import eventface
from eventface import DEMO_RECORDING, EventfaceError, Settings
from eventface.core.events import join, select
from eventface.core.results import Frame
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.pipeline.harness import free_port
from eventface.pipeline.run import Run
from eventface.sinks import recorder
from eventface.sources import open_source
from eventface.sources.live import dv_child
from eventface.sources.live.dv_library import cause_of
from eventface.sources.live.feed import Signal
from eventface.sources.live.gaps import GapWatch


def recorded(path):
    source = open_source(path)
    events = join(source.packets())
    assert not source.damage
    return events


def ids_in(results):
    return {face.track_id for result in results for face in result.faces}


def stall_the_disk(monkeypatch, seconds):
    write, stalls = Aedat4Writer._write_packet, [0, seconds]

    def slow_write(*arguments):
        time.sleep(stalls.pop(0) if stalls else 0)
        write(*arguments)

    monkeypatch.setattr(Aedat4Writer, "_write_packet", slow_write)


def test_a_stalled_disk_loses_nothing(monkeypatch, tmp_path, patient, demo_events, demo_results):
    stall_the_disk(monkeypatch, 3)
    with serving() as (_, address):
        assert list(eventface.detect(address, record=tmp_path / "a.aedat4")) == demo_results
    assert_same_events(recorded(tmp_path / "a.aedat4"), demo_events)


def test_a_stall_past_the_buffer_is_reported(monkeypatch, tmp_path, demo_events):
    stall_the_disk(monkeypatch, 1)
    monkeypatch.setattr(recorder, "BUFFER_BYTES", 2**21)
    run = eventface.detect(DEMO_RECORDING, realtime=True, record=tmp_path / "a.aedat4")
    assert "its disk fell behind by more than 2 MiB" in detect_all(run)[1]
    assert 0 < recorded(tmp_path / "a.aedat4").t_us.size < demo_events.t_us.size


def test_the_reader_says_when_its_buffer_overflows(monkeypatch):
    class StalledPipe(io.BytesIO):
        opened = threading.Event()

        def flush(self):
            assert self.opened.wait(10)

    monkeypatch.setattr(dv_child, "BUFFER_BYTES", 250)
    outbox = dv_child.Outbox(pipe := StalledPipe())
    for _ in range(9):
        outbox.send(dv_child.EVENTS, bytes(95))
    pipe.opened.set()
    outbox.close()
    assert pipe.getvalue()[::100] == dv_child.EVENTS * 3 + dv_child.OVERFLOWED


def run_until_rows(run, path):
    while not path.exists() or path.stat().st_size < 300:
        assert run.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize(("paused", "seconds"), [("client", 3), ("server", 1.5)])
def test_a_pause_loses_nothing_and_keeps_the_id(tmp_path, demo_events, paused, seconds):
    """The demo forwards, backwards and forwards, so that the face never leaps."""
    back = select(demo_events, slice(None, None, -1))
    back = back._replace(t_us=3_200_000 - back.t_us, on=~back.on)
    events = join([demo_events, back, demo_events._replace(t_us=demo_events.t_us + 3_200_000)])
    writer = Aedat4Writer(tmp_path / "in.aedat4", SIZE, "camera", frames=False)
    writer.write(events)
    writer.close()
    outputs = ("-o", tmp_path / "a.csv", "--record", tmp_path / "a.aedat4")
    with (
        serving(tmp_path / "in.aedat4") as (server, address),
        start("detect", address, *outputs) as client,
    ):
        run_until_rows(client, tmp_path / "a.csv")
        process = client if paused == "client" else server
        process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        process.send_signal(signal.SIGCONT)
        assert client.wait(30) == 0, client.stderr.read()
    assert_same_events(recorded(tmp_path / "a.aedat4"), events)
    t_us, ids = np.loadtxt(tmp_path / "a.csv", int, delimiter=",", skiprows=1, usecols=(0, 2)).T
    assert (np.diff(t_us) > 0).all()
    assert t_us[-1] >= 4_800_000
    assert set(ids) == {1}


def test_a_gap_in_a_busy_stream_is_reported(cli, tmp_path, demo_events):
    kept = join([between(demo_events, 0, 600_000), between(demo_events, 800_000, 1_000_000)])
    with serving(write_aedat4(tmp_path / "in.aedat4", kept)) as (_, address):
        done = cli("detect", address, "--record", "a.aedat4", expect=3)
    assert "events seem lost: none came from 599" in done.stderr
    assert_same_events(recorded(tmp_path / "a.aedat4"), kept)


@pytest.mark.parametrize("count", [7, 300, 10**6])
def test_only_an_abrupt_silence_between_busy_events_is_a_gap(rng, count):
    def gaps(*times):
        t_us, watch = np.concatenate(times), GapWatch()
        return [gap for i in range(0, t_us.size, count) for gap in watch.watch(t_us[i : i + count])]

    def at_rate(per_second, start_s, end_s):
        length = round(per_second * (end_s - start_s))
        return np.sort(rng.integers(start_s * 1e6, end_s * 1e6, length))

    busy, again = at_rate(50_000, 0, 0.5), at_rate(50_000, 0.6, 1)
    assert gaps(busy, again) == [(busy[-1], again[0])]
    assert not gaps(at_rate(20, 0, 200))
    assert not gaps(busy, at_rate(20, 0.6, 20), at_rate(50_000, 20, 21))
    assert not gaps(busy // 40_000 * 40_000)
    assert not gaps(busy, again + 10**9)
    assert len(gaps(busy, again - 85_000)) == (count > busy.size)  # A short one, only in a burst.


@pytest.fixture
def davis_recording(tmp_path, demo_events, rng):
    """With all four streams, written by dv-processing."""
    writers, path = dv.io.MonoCameraWriter, tmp_path / "in.aedat4"
    writer = writers(str(path), writers.DAVISConfig("DAVIS346_00000499", SIZE))
    for t_us in range(0, 400_000, 40_000):
        image = rng.integers(256, size=(100, 120)).astype("u1")
        writer.writeFrame(dv.Frame(t_us, 4000 + t_us // 100, 30, 20, image, dv.FrameSource.SENSOR))
        samples = [dv.IMU(t_us + 1000 * n, *rng.normal(size=10)) for n in range(39)]
        writer.writeImuPacket(dv.IMUPacket(dv.IMUPacket.ImuVector(samples)))
        triggers = [dv.Trigger(t_us + n, dv.TriggerType(n)) for n in range(1 + t_us // 50_000)]
        writer.writeTriggerPacket(dv.TriggerPacket(dv.TriggerPacket.TriggersVector(triggers)))
        writer.writeEventPacket(event_store(between(demo_events, t_us, t_us + 40_000)).toPacket())
    del writer
    return path


def as_dv_reads_it(path):
    file = dv.io.MonoCameraRecording(str(path))
    return {
        "camera": file.getCameraName(),
        "events": sum(map(len, iter(file.getNextEventBatch, None))),
        "frames": [
            (f.timestamp, f.exposure, f.positionX, f.positionY, f.source, f.image.tobytes())
            for f in iter(file.getNextFrame, None)
        ],
        "imu": [
            (
                s.timestamp,
                s.temperature,
                *s.getAccelerations(),
                *s.getAngularVelocities(),
                s.magnetometerZ,
            )
            for batch in iter(file.getNextImuBatch, None)
            for s in batch
        ],
        "triggers": [(t.timestamp, t.type) for t in file.getTriggersTimeRange(0, 10**6)],
    }


@pytest.mark.parametrize("way", ["paced", "tcp"])
def test_a_recording_keeps_every_stream(tmp_path, davis_recording, way):
    expected, out = as_dv_reads_it(davis_recording), tmp_path / "out.aedat4"
    assert (len(expected["imu"]), len(expected["frames"])) == (390, 10)
    if way == "paced":
        list(eventface.detect(davis_recording, realtime=True, record=out))
    else:
        ports = {name: free_port() for name in ("frames", "imu", "triggers")}
        options = [part for name, port in ports.items() for part in (f"--{name}-port", port)]
        query = "&".join(f"{name}={port}" for name, port in ports.items())
        with serving(davis_recording, *options) as (_, address):
            list(eventface.detect(f"{address}?{query}", record=out))
    assert as_dv_reads_it(out) == expected


@pytest.mark.parametrize("stays", [False, True])
def test_a_track_does_not_outlive_the_events_that_were_dropped(patient, rng, demo_events, stays):
    """The face leaves, or moves on, while its events are dropped."""
    lost = between(demo_events, 300_000, 900_000)
    after = between(demo_events, 900_000, 1_300_000)
    after = after if stays else random_events(rng, 9000, SIZE, 1_000_000, 900_000)
    script = [(0, between(demo_events, 0, 300_000)), (0.5, join([])), (-60, lost), (0, after)]
    run = Run(ScriptedFeed(*script), Settings())
    results = list(run)
    assert run.statistics.dropped_events == lost.t_us.size
    assert results[13].faces
    assert [bool(result.faces) for result in results[-12:]] == [stays] * 12


def test_whoever_stands_there_after_a_reconnect_gets_a_new_id(patient, demo_events, demo_results):
    x, y, w, h = demo_results[19].faces[0].box
    image = draw_heads([(x + w / 2, y + h / 2, h)])[0]
    session = [(0.05, Frame(t_us, image)) for t_us in range(200_000, 400_000, 40_000)]
    session.append((0.05, between(demo_events, 0, 400_000)))
    # The clock runs on, so nothing but the reconnect parts the two.
    later = [(delay_s, part._replace(t_us=part.t_us + 500_000)) for delay_s, part in session]
    feed = ScriptedFeed(*session, (0, Signal.INTERRUPTED), *later)
    feed.has_frames = True
    results = list(Run(feed, Settings()))
    assert ids_in(r for r in results if r.t_us < 500_000) == {1}
    assert ids_in(r for r in results if r.t_us >= 500_000) == {2}


@pytest.mark.parametrize("returns", [True, False])
def test_the_end_comes_through_resets_and_outages(patient, demo_events, returns):
    session = [(0, between(demo_events, 0, 400_000)), (0, Signal.INTERRUPTED)]
    script = session * 9 if returns else [*session, (60, Signal.INTERRUPTED)]
    began = time.monotonic()
    results = list(Run(ScriptedFeed(*script), Settings(end_us="1s")))
    assert len(results) == pytest.approx(50 if returns else 20, abs=5)
    assert time.monotonic() - began < 30


def test_reconnect_says_why_it_waits_and_an_end_bounds_the_wait(monkeypatch, caplog):
    monkeypatch.setattr("eventface.pipeline.run.FIRST_WAIT_S", 2.0)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(EventfaceError, match="no DV server answers"):
        list(eventface.detect(address, Settings(end_us="1s"), reconnect=True))
    assert caplog.messages == [f"{address}: no DV server answers on port {address[16:]}; waiting"]


def test_reconnect_gives_up_on_a_fault_that_waiting_cannot_mend(cli, davis_recording):
    port = free_port()
    with serving(davis_recording, "--imu-port", port):
        done = cli("detect", f"tcp://127.0.0.1:{port}", "--reconnect", expect=1)
    assert done.stderr.splitlines()[-1].endswith(": the stream holds no events")


def test_an_outage_is_a_loss_to_a_recording(tmp_path):
    with serving(DEMO_RECORDING, "--speed", 4) as (_, address):
        options = {"reconnect": True, "record": tmp_path / "a.aedat4"}
        results, damage = detect_all(eventface.detect(address, Settings(end_us="3s"), **options))
    assert len(results) >= 80
    assert "the recording breaks off at 1599" in damage


def test_an_error_of_the_library_is_told_by_its_cause():
    with pytest.raises(RuntimeError) as caught:
        dv.io.camera.open("no such serial")
    assert cause_of(caught.value) == "Could not find device with given serial number"
