import event_files
import faery
import numpy as np
import pytest
from event_files import BINARY, OTHERS
from helpers import SIZE, assert_same_events, event_store, random_events

from eventface import Detector, EventfaceError, Settings
from eventface.core.events import as_events, join, select
from eventface.events.summary import summarise
from eventface.sources import open_source


@pytest.fixture(scope="module")
def events():
    return random_events(np.random.default_rng(3), 40_000, SIZE, 500_000, 10)


@pytest.mark.parametrize("name", BINARY | OTHERS)
def test_every_format_gives_the_same_events(tmp_path, events, name):
    (BINARY | OTHERS)[name](tmp_path / name, events, SIZE)
    source = open_source(tmp_path / name)
    assert source.size == SIZE
    assert_same_events(join(source.packets()), events)


@pytest.mark.parametrize(
    ("write", "name", "size"),
    [(event_files.aedat2, "a.aedat", (128, 128)), (event_files.ncaltech, "a.bin", (151, 173))],
)
def test_small_sensors(tmp_path, rng, write, name, size):
    events = random_events(rng, 5000, size, 300_000)
    write(tmp_path / name, events, size)
    source = open_source(tmp_path / name)
    assert source.size == size
    assert_same_events(join(source.packets()), events)


def test_a_32_bit_clock_is_unwrapped(tmp_path, events):
    late = events._replace(t_us=events.t_us + 2**32 - 200_000)
    event_files.aedat2(tmp_path / "a.aedat", late, SIZE)
    assert_same_events(join(open_source(tmp_path / "a.aedat").packets()), late)


@pytest.mark.parametrize("row", ["{s}.{us:06} {x} {y} {p}\n", "{s}{us:06} {x} {y} {p}\n"])
def test_unix_time_survives_text(tmp_path, events, row):
    write = event_files.text(
        "", lambda t, x, y, p: row.format(s=1_700_000_000, us=t, x=x, y=y, p=p)
    )
    write(tmp_path / "a.txt", events, SIZE)
    read = join(open_source(tmp_path / "a.txt").packets())
    np.testing.assert_array_equal(read.t_us, events.t_us + 1_700_000_000_000_000)


def test_arrays_of_other_libraries(demo_events, demo_results):
    events = select(demo_events, demo_events.t_us < 200_000)
    store = event_store(events)
    tonic = np.zeros(len(events.t_us), [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
    tonic["t"], tonic["x"], tonic["y"], tonic["p"] = events
    for form in (
        store,
        store.numpy(),
        event_files.structured(events).astype(faery.EVENTS_DTYPE),
        tonic,
    ):
        assert Detector(SIZE).update(form) == demo_results[:9]


@pytest.mark.parametrize(
    ("row", "option", "settings"),
    [
        (lambda t, x, y, p: f"{t} {x // 3} {y // 3} {p}\n", "--size", {"size": SIZE}),
        (lambda t, x, y, p: f"{t / 20:.2f} {x} {y} {p}\n", "--time-unit", {"time_unit": "ms"}),
        (lambda t, x, y, p: f"{t * 1000} {x} {y} {p}\n", "--time-unit", {"time_unit": "ns"}),
        (lambda t, x, y, p: f"{t} {x} {y} {p} 1\n", "--columns", {"columns": "t,x,y,p,_"}),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(tmp_path, events, row, option, settings):
    event_files.text("", row)(tmp_path / "a.txt", events, SIZE)
    with pytest.raises(EventfaceError, match=rf"a\.txt: .*{option}"):
        open_source(tmp_path / "a.txt")
    assert len(join(open_source(tmp_path / "a.txt", Settings(**settings)).packets()).x) == 40_000


def test_two_sets_of_events_in_hdf5_are_never_mixed(tmp_path, events):
    both = {f"davis/{side}/events": event_files.table(events, "xytp") for side in ("left", "right")}
    event_files.hdf5(lambda _: both)(tmp_path / "a.h5", events, SIZE)
    with pytest.raises(EventfaceError, match=r"--camera, one of: davis/left/events, davis/right"):
        open_source(tmp_path / "a.h5")
    assert_same_events(
        join(open_source(tmp_path / "a.h5", Settings(camera="left")).packets()), events
    )


def test_a_bad_line_is_named_and_the_rest_is_read(tmp_path):
    (tmp_path / "a.txt").write_text("t x y p\n#N/A 2 3 1\n1 2 3 1\n3 2 3 0\n4 2\n# The end.")
    source = open_source(tmp_path / "a.txt", Settings(size=SIZE))
    assert_same_events(join(source.packets()), as_events(([1, 3], [2, 2], [3, 3], [1, 0])))
    assert source.damage.losses == ["line 2 is not an event", "line 5 is not an event"]


def test_every_real_recording_opens_whole(shared):
    paths = [path for path in shared.glob("data/real/*/*") if path.suffix != ".csv"]
    summaries = {path.stem: summarise(open_source(path)) for path in paths}
    assert len(summaries) == 14
    assert not any(summary.damage for summary in summaries.values())
    sizes = {
        "atis_photo": (151, 173),
        "atis_car": (78, 42),
        "dvs128_box": (128, 128),
        "davis240_slider": (240, 180),
        "gen3_dot_evt2": (640, 480),
    }
    assert {name: summaries[name].size for name in sizes} == sizes


@pytest.mark.parametrize("name", ["gen3_dot_evt2.raw", "gen4_street_evt3.raw"])
def test_real_raw_files_agree_with_faery(shared, name):
    source = open_source(shared / "data/real/no_face" / name)
    expected = faery.events_stream_from_file(source.name, dimensions_fallback=source.size)
    assert_same_events(join(source.packets()), as_events(expected.to_array()))


def test_the_clock_of_evt3_runs_on_past_its_24_bits(tmp_path, rng):
    events = random_events(rng, 50_000, SIZE, 40_000_000)
    BINARY["evt3.raw"](tmp_path / "a.raw", events, SIZE)
    assert_same_events(join(open_source(tmp_path / "a.raw").packets()), events)
