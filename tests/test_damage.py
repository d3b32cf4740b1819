"""Damaged and hostile files. EVENTFACE_CORRUPTIONS=1000 runs the long fuzz."""

import os
import struct
import subprocess
import sys

import lz4.frame
import numpy as np
import pytest
from event_files import BINARY, PACKET, ncaltech, structured
from helpers import SIZE, assert_same_events, random_events, write_aedat4

import eventface
from eventface import DamagedInputError, EventfaceError, Settings
from eventface.core.bundled import DEFAULT_BACKBONE, DEFAULT_MODEL
from eventface.core.events import join, select
from eventface.detection.model import load_model
from eventface.events.surface import Surface
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.frames.backbone import load_backbone
from eventface.sources import open_source

CORRUPTIONS = int(os.environ.get("EVENTFACE_CORRUPTIONS", 100))
COUNT = 10 * PACKET
WRITERS = BINARY | {"a.bin": ncaltech}
# These keep their index at the end or all through, so damage anywhere may make them unreadable.
CONTAINERS = (".npz", ".h5")


def corrupt(data, rng):
    """Damaged bytes, and the share of the file before the damage."""
    data, at = bytearray(data), int(rng.integers(len(data) if rng.random() < 0.8 else 300))
    share = at / len(data)
    match rng.integers(5):
        case 0:
            del data[at:]
        case 1:
            data[at:] = bytes(4096)
        case 2:
            data[at] ^= 1 << int(rng.integers(8))
        case 3:
            data[at : at + 16] = rng.bytes(16)
        case 4:
            for later in rng.integers(at, len(data), 20):
                data[later] = int(rng.integers(256))
    return bytes(data), share


def read_all(path, settings=None):
    source = open_source(path, settings)
    return join(source.packets()), "; ".join(source.damage.losses)


@pytest.mark.parametrize("name", WRITERS)
def test_corruptions_lose_nothing_before_the_damage(tmp_path, capfd, name):
    rng, path = np.random.default_rng(5), tmp_path / name
    size = (200, 180) if name == "a.bin" else SIZE
    events = random_events(rng, COUNT, size, 200_000, 10)
    WRITERS[name](path, events, size)
    whole = path.read_bytes()
    for _ in range(CORRUPTIONS):
        data, share = corrupt(whole, rng)
        path.write_bytes(data)
        # Headers and packet boundaries make the share inexact, by less than two packets.
        intact = 0 if path.suffix in CONTAINERS else max(int(share * COUNT) - 2 * PACKET, 0)
        try:
            source, (read, _) = (
                open_source(path, Settings(size=size)),
                read_all(path, Settings(size=size)),
            )
        except EventfaceError as error:
            assert str(error).startswith(f"{path}: ")
            assert not intact, error
            continue
        assert_same_events(select(read, slice(intact)), select(events, slice(intact)))
        assert sum(1 for _ in Surface(source.size, 1_000_000).play([read])) < 100_000
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("shipped", "load"), [(DEFAULT_MODEL, load_model), (DEFAULT_BACKBONE, load_backbone)]
)
def test_corrupt_models_are_refused_or_load(tmp_path, rng, shipped, load):
    refused = 0
    for _ in range(CORRUPTIONS):
        (tmp_path / "m.npz").write_bytes(corrupt(shipped.read_bytes(), rng)[0])
        try:
            load(tmp_path / "m.npz")
        except EventfaceError:
            refused += 1
    assert refused > 0.8 * CORRUPTIONS


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(CONTAINERS)])
def test_a_file_cut_inside_a_record_is_reported(tmp_path, rng, name):
    path = tmp_path / name
    WRITERS[name](path, random_events(rng, COUNT, (200, 180), 200_000, 10), SIZE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 // 40 * 40 + 3])
    lengths = []
    for _ in range(3):  # One of three neighbouring cuts is inside a record, whatever its size.
        path.write_bytes(path.read_bytes()[:-1])
        read, message = read_all(path, Settings(size=SIZE))
        lengths += [len(read.x)] * bool(message)
    assert lengths
    assert min(lengths) > COUNT / 2


def test_a_killed_recorder_loses_only_its_last_packet(tmp_path, demo_events):
    writer = Aedat4Writer(tmp_path / "a.aedat4", SIZE, "camera", frames=False)
    for first in range(0, 200_000, 1000):
        writer.write(select(demo_events, slice(first, first + 1000)))
    read, message = read_all(tmp_path / "a.aedat4")
    writer.close()
    assert demo_events.t_us[200_000] - read.t_us[-1] < 60_000
    assert "never closed" in message


def test_stray_times_and_places_change_no_other_row(tmp_path, demo_events):
    table = structured(select(demo_events, demo_events.t_us < 400_000))
    strays = [0, 5000, 16_383, 16_384, 30_000, len(table) - 1]
    np.save(tmp_path / "clean.npy", np.delete(table, [*strays, 777]))
    table["t"][strays] += [2**50, 2**19, 2**24, -(2**40), -(2**17), -(2**30)]
    table["x"][777] = 9999
    np.save(tmp_path / "damaged.npy", table)
    results = []
    with pytest.raises(DamagedInputError, match="stray times"):
        results.extend(eventface.detect(tmp_path / "damaged.npy", Settings(size=SIZE)))
    assert results == list(eventface.detect(tmp_path / "clean.npy", Settings(size=SIZE)))


@pytest.mark.parametrize(
    ("step_us", "cause"),
    [(-300_000, "time goes back by"), (-9_000_000, "clock jumped"), (10**10, "clock jumped")],
)
def test_time_that_goes_back_or_leaps_is_reported(tmp_path, rng, step_us, cause):
    table = structured(random_events(rng, COUNT, SIZE, 200_000, 10**7))
    table["t"][COUNT // 2 :] += step_us
    np.save(tmp_path / "a.npy", table)
    run = eventface.detect(tmp_path / "a.npy")
    with pytest.raises(DamagedInputError, match=cause):
        list(run)
    assert run.statistics.events == COUNT


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with an rlimit")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path, rng):
    whole = write_aedat4(
        tmp_path / "a.aedat4", random_events(rng, 10, (1000, 1000), 100), (1000, 1000)
    ).read_bytes()
    writer = Aedat4Writer(tmp_path / "b.aedat4", SIZE, "camera", frames=False)
    unclosed = (tmp_path / "b.aedat4").read_bytes()
    writer.close()
    (tmp_path / "sensor.aedat4").write_bytes(whole.replace(b">1000<", b">9999<"))
    (tmp_path / "packet.aedat4").write_bytes(unclosed + struct.pack("<ii", 0, 2**31 - 1))
    with lz4.frame.LZ4FrameCompressor() as compressor:
        bomb = (
            compressor.begin()
            + b"".join(compressor.compress(bytes(2**24)) for _ in range(200))
            + compressor.flush()
        )
    (tmp_path / "bomb.aedat4").write_bytes(unclosed + struct.pack("<ii", 0, len(bomb)) + bomb)
    for name, code, cause in (
        ("sensor", 1, "limit of 1 to 4096"),
        ("packet", 3, "impossible"),
        ("bomb", 3, "the limit"),
    ):
        command = f"ulimit -d 1500000 && exec '{sys.executable}' -m eventface detect {name}.aedat4"
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
