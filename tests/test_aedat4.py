import tracemalloc

import aedat
import dv_processing as dv
import numpy as np
import pytest
from helpers import SIZE, assert_same_events, random_events, write_aedat4

from eventface import EventfaceError, Settings
from eventface.core.events import as_events, join, select
from eventface.sources import open_source


def read_with_dv(path):
    recording = dv.io.MonoCameraRecording(str(path))
    batches = iter(recording.getNextEventBatch, None)
    return join(as_events(batch.numpy()) for batch in batches), recording.getEventResolution()


def read_damaged(path):
    source = open_source(path)
    return join(source.packets()), "; ".join(source.damage.losses)


@pytest.mark.parametrize("compression", ["NONE", "LZ4", "LZ4_HIGH", "ZSTD", "ZSTD_HIGH"])
@pytest.mark.parametrize(
    ("size", "start_us"), [((128, 128), 0), ((1280, 720), 1_700_000_000_000_000)]
)
def test_reader_agrees_with_dv_processing_and_aedat(tmp_path, rng, compression, size, start_us):
    events = random_events(rng, 12_000, size, 10**6, start_us)
    path = write_aedat4(tmp_path / "a.aedat4", events, size, compression)
    source = open_source(path)
    expected, expected_size = read_with_dv(path)
    assert source.size == expected_size == size
    assert_same_events(join(source.packets()), expected)
    assert_same_events(expected, events)
    assert_same_events(join(as_events(p["events"]) for p in aedat.Decoder(path)), events)


def test_reader_agrees_with_dv_processing_on_real_recordings(shared):
    paths = sorted(shared.glob("data/real/*/*.aedat4"))
    assert paths
    for path in paths:
        assert_same_events(join(open_source(path).packets()), read_with_dv(path)[0])


def test_memory_does_not_grow_with_the_file(tmp_path, rng):
    path = write_aedat4(tmp_path / "a.aedat4", random_events(rng, 600_000, SIZE, 10**6))
    tracemalloc.start()
    count = sum(len(packet.t_us) for packet in open_source(path).packets())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 600_000
    assert peak < path.stat().st_size / 4


def test_any_name_will_do(tmp_path, rng):
    events = random_events(rng, 100, SIZE, 1000)
    path = write_aedat4(tmp_path / "a.aedat4", events).rename(tmp_path / "Gesicht ü 顔.AEDAT4")
    assert_same_events(join(open_source(path).packets()), events)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"\x89PNG and so on", "not an AEDAT"),
        (b"#!AER-DAT4.0\r\n\x10\x01\x00\x00abc", "header is damaged"),
        (b"#!AER-DAT4.0\r\n\x04\x00\x00\x00abcd", "header is damaged"),
    ],
)
def test_unusable_files_name_the_cause(tmp_path, content, cause):
    path = tmp_path / "bad.aedat4"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(EventfaceError, match=rf"bad\.aedat4: .*{cause}"):
        open_source(path)


def test_a_cut_file_gives_its_whole_packets(tmp_path, rng):
    events = random_events(rng, 50_000, SIZE, 10**6)
    path = write_aedat4(tmp_path / "a.aedat4", events)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.55)])
    read, message = read_damaged(path)
    assert_same_events(read, select(events, slice(25_000)))
    assert "cut short" in message


@pytest.mark.parametrize("compression", ["LZ4", "ZSTD", "NONE"])
def test_reading_goes_on_past_a_ruined_packet(tmp_path, rng, compression):
    events = random_events(rng, 50_000, SIZE, 10**6)
    path = write_aedat4(tmp_path / "a.aedat4", events, compression=compression)
    data = bytearray(path.read_bytes())
    first_packet = 18 + int.from_bytes(data[14:18], "little")
    data[first_packet : first_packet + 40] = b"\xff" * 40
    path.write_bytes(data)
    read, message = read_damaged(path)
    assert_same_events(read, select(events, slice(5000, None)))
    assert f"lost bytes {first_packet} to" in message


def test_two_cameras_are_listed_and_never_mixed(tmp_path):
    config = dv.io.MonoCameraWriter.EventOnlyConfig
    path = tmp_path / "stereo.aedat4"
    writer = dv.io.StereoCameraWriter(str(path), config("LEFT", SIZE), config("RIGHT", (64, 48)))
    for side, x in ((writer.left, 1), (writer.right, 2)):
        store = dv.EventStore()
        store.push_back(10, x, 0, True)
        side.writeEventPacket(store.toPacket())
    del writer, side
    with pytest.raises(EventfaceError, match=r"--camera, one of: LEFT, RIGHT"):
        open_source(path)
    right = open_source(path, Settings(camera="RIGHT"))
    assert right.size == (64, 48)
    np.testing.assert_array_equal(join(right.packets()).x, [2])
