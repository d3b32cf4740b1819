"""Scores are of labels, on the right clock, and say what data they are of."""

import shutil

import event_files
import numpy as np
import pytest
from helpers import SIZE, scene, sway, write_aedat4, write_labelled_video

import eventface
from eventface import DEMO_RECORDING, EventfaceError, SensorSettings
from eventface.datasets.items import find_items
from eventface.evaluation.sequences import sequence_of_item
from eventface.formats.labels import RESULTS_MARK, labels_path_for, read_labels, write_labels
from eventface.simulation.save import save_recording
from eventface.sinks.tables import BBOX_DTYPE
from eventface.training.recordings import labelled_windows

DEMO_LABELS = read_labels(labels_path_for(DEMO_RECORDING)).faces


@pytest.fixture
def recording(tmp_path):
    return shutil.copy(DEMO_RECORDING, tmp_path / "a.aedat4")


@pytest.mark.parametrize("name", ["a.csv", "a_bbox.npy"])
def test_results_are_labels_only_when_adopted(cli, tmp_path, recording, name):
    cli("detect", recording, "-o", name)
    with pytest.raises(EventfaceError, match=f"no labels, as {name} holds results"):
        eventface.evaluate(recording)
    with pytest.raises(EventfaceError, match="holds results"):
        eventface.train(recording, tmp_path / "model.npz")
    if name == "a.csv":
        (tmp_path / name).rename(tmp_path / "a.labels.csv")
        assert eventface.evaluate(recording).figures.ap50 == 1
    else:  # as version 0.1 wrote it
        data = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(data.replace(RESULTS_MARK, b"\n".rjust(len(RESULTS_MARK))))
        with pytest.raises(EventfaceError, match="holds results"):
            eventface.evaluate(recording)


def test_results_do_not_hide_labels_or_pass_for_an_empty_scene(cli, tmp_path, recording):
    cli("detect", recording, "-o", "a.csv", "-o", "a_bbox.npy", "--min-score", 1)
    with pytest.raises(EventfaceError, match="holds results"):
        find_items(recording)
    save_boxes(tmp_path / "a_bbox.npy", 0)
    assert find_items(recording)[0].labels.path == tmp_path / "a_bbox.npy"


def test_a_side_table_is_passed_over_but_a_labelled_file_never(tmp_path, recording):
    write_labels(tmp_path / "a.csv", DEMO_LABELS)
    np.save(tmp_path / "b.npy", np.eye(3))
    assert [item.path for item in find_items(tmp_path)] == [recording]
    write_labels(tmp_path / "b.csv", DEMO_LABELS)
    with pytest.raises(EventfaceError, match=r"b\.npy: it holds no numeric table of events"):
        eventface.evaluate(tmp_path)


def test_labels_on_another_clock_are_an_error(tmp_path, recording):
    write_labels(tmp_path / "a.csv", {t + 10**9: faces for t, faces in DEMO_LABELS.items()})
    cause = r"a\.csv: its times, 1000000000 to .* all lie outside a\.aedat4, which runs from 11 to"
    with pytest.raises(EventfaceError, match=cause):
        eventface.evaluate(recording)
    video = write_labelled_video(tmp_path / "b.mp4", scene(lambda s: [sway(s)], 0.1))
    (tmp_path / "b.csv").write_text("frame,x,y,w,h\n900,1,2,30,40\n")
    with pytest.raises(EventfaceError, match=r"b\.csv: its frames, 900 to 900, all lie outside"):
        eventface.evaluate(video)


def test_labels_past_the_end_are_named_and_not_scored(tmp_path, recording):
    later = {t + 10**7: faces for t, faces in DEMO_LABELS.items()}
    write_labels(tmp_path / "a.csv", DEMO_LABELS | later)
    evaluation = eventface.evaluate(recording)
    assert evaluation.figures == eventface.evaluate(DEMO_RECORDING).figures
    assert "81 of its 162 times lie outside" in evaluation.damage[0]


def save_boxes(path, shift_us):
    rows = [(t + shift_us, *faces[0, :4], 0, 0, 1) for t, faces in DEMO_LABELS.items()]
    np.save(path, np.array(rows, BBOX_DTYPE))
    return np.load(path)


@pytest.mark.parametrize("start_us", [1_300_000, 11_700_000])
@pytest.mark.parametrize("version", ["evt2", "evt3"])
def test_boxes_beside_a_raw_file_count_as_metavision_does(
    cli, tmp_path, demo_events, version, start_us
):
    path, events = tmp_path / "a.raw", demo_events._replace(t_us=demo_events.t_us + start_us)
    event_files.with_faery(version)(path, events, SIZE)
    header, end, words = path.read_bytes().partition(b"% geometry 346x260\n")
    if version == "evt3":  # A camera begins at its own time, where faery climbs up to it.
        words = words[words.index((0x8000 | start_us >> 12).to_bytes(2, "little")) :]
    path.write_bytes(header + end + words)
    first_us = int(events.t_us[0])
    zero_us = first_us >> 6 << 6 if version == "evt2" else (first_us >> 12) - 1 << 12
    expected = eventface.evaluate(DEMO_RECORDING).figures
    for shift_us in (start_us, start_us - zero_us):
        labels = save_boxes(tmp_path / "a_bbox.npy", shift_us)
        assert eventface.evaluate(path).figures == expected

    cli("detect", path, "-o", "found_bbox.npy", "-o", "found.csv")
    found = np.load(tmp_path / "found_bbox.npy")
    own_us = np.loadtxt(tmp_path / "found.csv", int, delimiter=",", skiprows=1, usecols=0)
    np.testing.assert_array_equal(found["t"], own_us - zero_us)
    # Their evaluator pools the rows within a tolerance of each label, here half a window.
    pooled = (np.abs(found["t"] - labels["t"][:, None]) <= 10_000).sum(1)
    assert pooled[5:].tolist() == [1] * (len(labels) - 5)


def test_labels_in_one_window_are_joined_and_each_face_counts_once(tmp_path, recording):
    rows = ("199000,10,10,30,40", "200500,100,10,30,40", "393000,10,10,30,40", "401000,12,10,30,40")
    (tmp_path / "a.csv").write_text("\n".join(["t_us,x,y,w,h", *rows, "408000,200,10,30,40"]))
    sequence = sequence_of_item(find_items(recording)[0], SensorSettings())
    windows = {t_us: sorted(faces[:, 0]) for _, t_us, faces in labelled_windows(sequence, 20_000)}
    assert windows == {200_000: [10, 100], 400_000: [12, 200]}
    assert len(sequence.labels[200_500]) == 2


def test_a_foreign_recording_is_real_only_if_the_user_says_so(cli, tmp_path, demo_events):
    path = write_aedat4(tmp_path / "a.aedat4", demo_events)
    write_labels(tmp_path / "a.csv", DEMO_LABELS)
    assert eventface.evaluate(path).data == "of unknown origin"
    assert eventface.evaluate([path, DEMO_RECORDING], origin="real").data == "real and simulated"
    assert "1 file, simulated" in cli("evaluate", path, "--origin", "simulated").stdout


def test_formats_without_a_branch_column_hold_only_the_events(cli, tmp_path):
    shots = scene(lambda s: [sway(s)], 0.4, frame_us=40_000)
    save_recording(shots, tmp_path / "a.aedat4", SensorSettings())
    done = cli("detect", "a.aedat4", "-o", "a.txt", "-o", "b.npy")
    assert "a.txt (the event branch only)" in done.stderr
    results = [r for r in eventface.detect(tmp_path / "a.aedat4") if r.branch == "events"]
    expected = [(number, r.t_us) for number, r in enumerate(results, 1) for _ in r.faces]
    frames = np.loadtxt(tmp_path / "a.txt", int, delimiter=",", usecols=0)
    assert list(zip(frames, np.load(tmp_path / "b.npy")["t"], strict=True)) == expected
