"""Valid files as other tools write them: the same result, or one line that names the cause."""

import dv_processing as dv
import event_files
import faery
import h5py
import numpy as np
import pytest
from helpers import (
    SIZE,
    assert_same_events,
    between,
    detect_all,
    draw_heads,
    random_events,
    write_aedat4,
)

import eventface
from eventface import DEMO_RECORDING, EventfaceError, Settings
from eventface.compute.boxes import iou
from eventface.core.events import join, select
from eventface.core.results import Frame
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.sources import open_source


def read(path, **settings):
    source = open_source(path, Settings(**settings))
    events = join(source.packets())
    assert not source.damage
    return events


def save_npz(path, events, **columns):
    t, x, y, p = events
    np.savez(path, **{"t": t, "x": x, "y": y, "p": p, "width": 346, "height": 260} | columns)
    return path


def write_with_frames(path, parts):
    writer = Aedat4Writer(path, SIZE, "camera", frames=True)
    for part in parts:
        writer.write(part)
    writer.close()
    return path


def later(events, by_us):
    return events._replace(t_us=events.t_us + by_us)


def test_jaer_counts_y_from_the_bottom_and_keeps_settings_beside_its_streams(
    tmp_path, thin_events, rng
):
    image = rng.integers(256, size=(100, 120)).astype("u1")
    parts = [thin_events._replace(y=259 - thin_events.y), Frame(5, image[::-1], (30, 140))]
    data = write_with_frames(tmp_path / "a.aedat4", parts).read_bytes()
    unused = b'<attr key="typeDescription" type="string">frames</attr>'
    signed = data.replace(b">eventface</attr>", b">jAER</attr>     ").replace(unused, b"")
    settings = b'<node name="jAERConfigSnapshot"/>'.ljust(len(unused))
    (tmp_path / "a.aedat4").write_bytes(signed.replace(b"</node></dv>", settings + b"</node></dv>"))
    assert_same_events(read(tmp_path / "a.aedat4"), thin_events)
    (frame,) = open_source(tmp_path / "a.aedat4").frames()
    np.testing.assert_array_equal(frame.image, image)
    assert frame.corner == (30, 20)


@pytest.mark.parametrize("rotate", [0, 180])
def test_a_frame_of_a_region_gives_boxes_on_the_sensor(tmp_path, rotate):
    image, faces = draw_heads([(220, 150, 90)])
    image = np.rot90(image, rotate // 90)
    left, top = (140, 60) if rotate == 0 else (40, 20)
    writers = dv.io.MonoCameraWriter
    writer = writers(str(tmp_path / "a.aedat4"), writers.DAVISConfig("TEST", SIZE))
    for t_us in range(0, 200_000, 40_000):
        region = image[top : top + 180, left : left + 170].copy()
        writer.writeFrame(dv.Frame(t_us, 5000, left, top, region, dv.FrameSource.SENSOR))
    del writer
    results = list(eventface.crop(tmp_path / "a.aedat4", Settings(rotate=rotate)))
    assert [iou(r.faces[0].box, faces[0, :4]) > 0.7 for r in results] == [True] * 5


@pytest.mark.parametrize(
    ("convert", "unit"),
    [
        (lambda t: t * 1000 + 850, "ns"),
        (lambda t: t * 1000 + t % 499, "ns"),
        (lambda t: t * 1000 + 1_700_000_000_000 + t % 499, "ns"),
        (lambda t: t // 1000, "ms"),
        (lambda t: t / 1000 + 0.00012, "ms"),
        (lambda t: t + 0.1234, "us"),
    ],
    ids=["ns", "fine ns", "ns like Unix ms", "whole ms", "fine ms", "fine us"],
)
@pytest.mark.parametrize("scene", ["thin_events", "demo_events"])
def test_a_time_unit_that_implies_no_real_rate_is_named(tmp_path, request, scene, convert, unit):
    events = request.getfixturevalue(scene)
    path = save_npz(tmp_path / "a.npz", events, t=convert(events.t_us))
    with pytest.raises(EventfaceError, match=rf"a\.npz: .*--time-unit(, probably| s,.*) {unit}"):
        open_source(path)
    assert np.ptp(read(path, time_unit=unit).t_us) == pytest.approx(np.ptp(events.t_us), abs=1000)


@pytest.mark.parametrize(
    ("t", "cause"),
    [
        (lambda t: (t + 1.7e15).astype("f4"), "float32 has rounded its times"),
        (lambda t: (t / 1e6 + 1.7e9).astype("f4"), "all have the same time"),
        (lambda t: t * 0 + 12, "all have the same time"),
    ],
)
def test_times_that_were_rounded_away_are_refused(tmp_path, thin_events, t, cause):
    with pytest.raises(EventfaceError, match=cause):
        open_source(save_npz(tmp_path / "a.npz", thin_events, t=t(thin_events.t_us)))


@pytest.mark.parametrize("per_second", [500, 30_000_000])
def test_very_quiet_and_very_busy_sensors_are_believed(tmp_path, rng, per_second):
    events = random_events(rng, 20_000, SIZE, 20_000 * 10**6 // per_second)
    assert_same_events(read(save_npz(tmp_path / "a.npz", events)), events)


def test_a_simulator_that_stamps_whole_frames_is_believed(tmp_path, demo_events):
    events = demo_events._replace(t_us=demo_events.t_us // 33_333 * 33_333)
    assert_same_events(read(save_npz(tmp_path / "a.npz", events)), events)


def test_every_real_recording_is_believed_as_a_table_and_by_a_detector(tmp_path, shared):
    paths = [*shared.glob("data/real/*/*"), *shared.glob("data/heads/*")]
    for source in (open_source(path) for path in paths if path.suffix != ".csv"):
        events, (width, height) = select(join(source.packets()), slice(150_000)), source.size
        read(save_npz(tmp_path / "a.npz", events, width=width, height=height))
        assert eventface.Detector(source.size, Settings(window_us=1000)).update(events)


@pytest.mark.parametrize(
    ("off", "on", "dtype"), [(255, 1, "u1"), (1, 2, "i8"), (0, 255, "u1"), (65535, 1, "u2")]
)
def test_any_two_polarities_will_do(tmp_path, thin_events, off, on, dtype):
    p = np.where(thin_events.on, on, off).astype(dtype)
    assert_same_events(read(save_npz(tmp_path / "a.npz", thin_events, p=p)), thin_events)
    np.save(tmp_path / "a.npy", np.column_stack([*thin_events[:3], p]))
    assert_same_events(read(tmp_path / "a.npy", size=SIZE), thin_events)


def test_a_column_that_is_no_polarity_is_refused(tmp_path, thin_events):
    path = save_npz(tmp_path / "a.npz", thin_events, p=np.arange(thin_events.x.size) % 256)
    with pytest.raises(EventfaceError, match=r"polarity has 256 different values.*--columns"):
        open_source(path)


@pytest.mark.parametrize("size", [None, SIZE])
def test_y_before_x_is_named(tmp_path, rng, size):
    events = random_events(rng, 20_000, SIZE, 200_000)
    np.savetxt(tmp_path / "a.txt", event_files.table(events, "yxpt"), "%d")
    with pytest.raises(EventfaceError, match=r"give --columns y,x,p,t$"):
        open_source(tmp_path / "a.txt", Settings(size=size))
    assert_same_events(read(tmp_path / "a.txt", columns="y,x,p,t"), events)


@pytest.mark.parametrize("place", ["dataset", "above", "attribute"])
def test_an_offset_inside_a_group_is_added(tmp_path, thin_events, place):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, column in zip("txyp", thin_events, strict=True):
            file[f"davis/left/{name}"] = column
        if place == "attribute":
            file["davis/left"].attrs["t_offset"] = 7_000_000
        else:
            file["davis/left/t_offset" if place == "dataset" else "davis/t_offset"] = [7_000_000]
        file["davis/right/t_offset"] = 1
    assert_same_events(read(tmp_path / "a.h5", size=SIZE), later(thin_events, 7_000_000))


@pytest.mark.parametrize(("name", "version"), [("a.dat", "dat2"), ("a.raw", "evt3")])
def test_a_t0_in_the_header_is_added(tmp_path, thin_events, name, version):
    events = later(thin_events, 5_000_000)
    table = event_files.structured(events).astype(faery.EVENTS_DTYPE)
    stream = faery.events_stream_from_array(table, dimensions=SIZE)
    stream.to_file(tmp_path / name, zero_t0=True, version=version)
    assert_same_events(read(tmp_path / name), events)


def write_aedat2(path, chip, addresses, t_us):
    records = np.column_stack([addresses, t_us]).astype(">u4")
    path.write_bytes(f"#!AER-DAT2.0\r\n# {chip}\r\n".encode() + records.tobytes())
    return path


def test_several_davis_in_one_aedat_are_never_mixed(tmp_path, thin_events):
    t_us, x, y, on = thin_events
    camera = np.arange(x.size) % 4
    chip = "AEChip: ch.unizh.ini.jaer.chip.multicamera.MultiDAVIS346BCameraChip"
    addresses = (259 - y) << 22 | (345 - x) << 12 | on * 2048 | camera
    path = write_aedat2(tmp_path / "a.aedat2", chip, addresses, t_us)
    with pytest.raises(EventfaceError, match="--camera, one of: 0, 1, 2, 3"):
        open_source(path)
    assert_same_events(read(path, camera="2"), select(thin_events, camera == 2))


@pytest.mark.parametrize("size", [None, (640, 480)])
@pytest.mark.parametrize("chip", ["created by v2e", "AEChip: ch.unizh.ini.jaer.chip.retina.DVS640"])
def test_a_dvs640_has_addresses_of_its_own(tmp_path, thin_events, chip, size):
    t_us, x, y, on = thin_events
    path = write_aedat2(tmp_path / "a.aedat", chip, (479 - y) << 11 | (639 - x) << 1 | on, t_us)
    assert_same_events(read(path, size=size), thin_events)


@pytest.mark.parametrize(
    ("version", "timeless"),
    [("evt3", np.array([0x6123, 0x0005, 0x2007], "<u2")), ("evt2", np.array([0x10000805], "<u4"))],
)
def test_raw_events_before_the_first_time_are_left_out(tmp_path, thin_events, version, timeless):
    events = later(thin_events, 6_400_000)
    event_files.with_faery(version)(tmp_path / "a.raw", events, SIZE)
    header, end, words = (tmp_path / "a.raw").read_bytes().partition(b"% geometry 346x260\n")
    (tmp_path / "a.raw").write_bytes(header + end + np.tile(timeless, 200).tobytes() + words)
    assert_same_events(read(tmp_path / "a.raw"), events)


def write_blosc(path):
    with h5py.File(path, "w") as file:
        for name in "txyp":
            array = file.create_dataset(
                name, (8,), "i8", compression=32001, allow_unknown_filter=True
            )
            array.id.write_direct_chunk((0,), b"packed")


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.h5", write_blosc, "HDF5 plug-in Blosc"),
        ("a.raw", lambda p: p.write_bytes(b"% evt 2.1\n% end\n12345678"), "in EVT 2.1"),
        ("a.raw", lambda p: p.write_bytes(b"% system_ID 21\n\x00\x00\x00\x80"), "too old"),
        ("a.dat", lambda p: p.write_bytes(bytes(range(64))), "lacks the header"),
        ("a.bag", lambda p: p.write_bytes(b"#ROSBAG V2.0\n"), "ROS recordings are not read"),
        ("a.npz", lambda p: np.savez(p, t=[1], xy=[[1, 2]], p=[1]), "but t, xy, p"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(EventfaceError, match=cause):
        open_source(tmp_path / name)


@pytest.mark.parametrize(
    "span", [{}, {"start_us": 100_000}, {"start_us": 50_000, "end_us": 300_000}]
)
@pytest.mark.parametrize("ahead_us", [50_000, 900_000, 90_000_000])
def test_events_from_before_a_restart_change_no_row(tmp_path, thin_events, ahead_us, span):
    stale = later(select(thin_events, slice(300)), ahead_us)
    write_with_frames(tmp_path / "clean.aedat4", [thin_events])
    write_with_frames(tmp_path / "stale.aedat4", [stale, thin_events])
    results, damage = detect_all(eventface.detect(tmp_path / "stale.aedat4", Settings(**span)))
    assert results == list(eventface.detect(tmp_path / "clean.aedat4", Settings(**span)))
    assert results[-1].faces
    assert "the first 300 event(s)" in damage


@pytest.mark.parametrize("first_us", [0, 500_000, 100_000_000])
@pytest.mark.parametrize(
    ("start_us", "end_us"), [(0, 10**7), (100_000, 10**7), (500_000, 10**7), (0, 700_000)]
)
def test_a_span_runs_on_across_a_reset_and_reports_it(
    tmp_path, thin_events, first_us, start_us, end_us
):
    path = save_npz(tmp_path / "a.npz", join([later(thin_events, first_us), thin_events]))
    settings = Settings(start_us=start_us, end_us=end_us)
    results, damage = detect_all(eventface.detect(path, settings))
    assert len(results) == pytest.approx((min(end_us, 800_000) - start_us) / 20_000, abs=2)
    assert results[-1].faces
    assert "time goes back" in damage or "clock jumped" in damage


def test_both_branches_keep_together_across_a_reset(tmp_path, demo_events):
    image = draw_heads([])[0]
    once = [
        part
        for t_us in range(0, 1_600_000, 40_000)
        for part in (Frame(t_us, image), between(demo_events, t_us, t_us + 40_000))
    ]
    path = write_with_frames(tmp_path / "a.aedat4", once * 2)
    results, _ = detect_all(eventface.detect(path, Settings(start_us="0.5s", end_us="2.6s")))
    times = np.array([result.t_us for result in results])
    assert np.count_nonzero(np.diff(times) < -40_000) == 1
    assert sum(result.branch == "frames" for result in results) == pytest.approx(52, abs=2)


@pytest.mark.parametrize("span", [["--end", "150ms"], ["--start", "100ms", "--end", "150ms"]])
def test_a_span_does_not_hide_damage(cli, tmp_path, thin_events, span):
    data = bytearray(write_aedat4(tmp_path / "a.aedat4", thin_events).read_bytes())
    first_packet = 18 + int.from_bytes(data[14:18], "little")
    data[first_packet : first_packet + 40] = b"\xff" * 40
    (tmp_path / "a.aedat4").write_bytes(data)
    assert "lost bytes" in cli("detect", "a.aedat4", *span, expect=3).stderr


@pytest.mark.parametrize("window_us", [50_000, 100_000, 333_333, 500_000, 1_000_000])
def test_long_windows_find_the_face_where_short_ones_do(demo_results, window_us):
    results = list(eventface.detect(DEMO_RECORDING, Settings(window_us=window_us)))
    assert [r.t_us for r in results] == list(range(window_us, 1_600_000 + window_us, window_us))
    for result in results:
        nearest = min(demo_results, key=lambda short: abs(short.t_us - result.t_us))
        assert [face.track_id for face in result.faces] == [1]
        assert iou(result.faces[0].box, nearest.faces[0].box) > 0.8


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("jaer.aedat4", {}),
        ("jaer_settings.aedat4", {}),
        ("stale_start.aedat4", {"end_us": "6s"}),
        ("four_cameras.aedat", {"camera": "0"}),
        ("v2e_640.aedat", {"size": "640x480"}),
        ("evt3_mid_stream.raw", {"end_us": "6s"}),
        ("nanoseconds.npz", {"time_unit": "ns"}),
        ("whole_milliseconds.npz", {"time_unit": "ms"}),
        ("float_microseconds.npz", {"time_unit": "us"}),
        ("polarity_255_1.npz", {}),
        ("polarity_1_2.npz", {}),
        ("y_before_x.txt", {"columns": "t,y,x,p"}),
    ],
)
def test_the_shared_cases_give_the_rows_of_the_clean_file(shared, name, settings):
    folder = shared / "cases" / "events"
    clean = [face for result in eventface.detect(folder / "clean.aedat4") for face in result.faces]
    results, damage = detect_all(eventface.detect(folder / name, Settings(**settings)))
    faces = [face for result in results for face in result.faces]
    assert len(faces) == pytest.approx(len(clean), abs=1)
    assert iou(faces[-1].box, clean[-1].box) > 0.8
    assert bool(damage) == name.startswith("stale")
