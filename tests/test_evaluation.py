import json

import cv2
import numpy as np
import pytest
from helpers import scene, sway, write_labelled_video, write_video

import eventface
from eventface import DEMO_RECORDING, EventfaceError, Settings
from eventface.core.results import Face, Result
from eventface.datasets.items import find_items
from eventface.evaluation.metrics import measure
from eventface.evaluation.sequences import LabelledSequence, pair_with_labels
from eventface.formats.labels import (
    FACE_VALUES,
    IGNORE,
    LANDMARKS,
    PERSON,
    labels_path_for,
    read_labels,
    write_labels,
)

WINDOW_US = 20_000


def faces(*boxes):
    table = np.full((len(boxes), FACE_VALUES), np.nan)
    table[:, :4] = np.reshape(boxes, (-1, 4))
    return table


def run_of(labels, found, windows=10):
    """`found` gives the faces of the nth window."""
    sequence = LabelledSequence("take", True, (346, 260), not labels, list, labels)
    results = [Result(n * WINDOW_US, tuple(found(n))) for n in range(1, windows + 1)]
    return pair_with_labels(sequence, results, WINDOW_US)


def test_labels_scored_against_themselves_give_exactly_1(rng):
    labels = {
        n * WINDOW_US + 3000: faces([10 + n, 10, 30, 40], [150, 50 + rng.random(), 90, 120])
        for n in range(1, 11)
    }

    def found(n):
        return [Face(i + 1, *row[:4], 1.0) for i, row in enumerate(labels[n * WINDOW_US + 3000])]

    figures = measure([run_of(labels, found)], 0.5)
    assert (figures.ap50, figures.ap50_95, figures.precision, figures.recall) == (1, 1, 1, 1)
    assert (figures.id_switches, figures.people, figures.median_first_detection_ms) == (0, 2, 0)
    for name in ("under 50 px", "over 100 px"):
        assert figures.splits["size"][name].faces == 10
        assert figures.splits["size"][name].ap50 == 1
    assert figures.splits["motion"]["fast"].faces == 9


def two_who_change_places(named):
    """Both tracks stay where they are, so each has one person for five windows, then the other."""
    boxes = ([10, 10, 30, 40], [100, 10, 30, 40])
    labels = {n * WINDOW_US: faces(*boxes) for n in range(1, 11)}
    for t_us, rows in labels.items() if named else ():
        rows[:, PERSON] = (1, 2) if t_us <= 5 * WINDOW_US else (2, 1)
    return run_of(labels, lambda n: [Face(i, *box, 1.0) for i, box in enumerate(boxes, 1)])


def test_identities_come_from_the_person_column_or_else_from_overlap():
    swapped, linked = two_who_change_places(True), two_who_change_places(False)
    for runs, expected in [
        ([linked], (1, 1, 0, 2)),
        ([swapped], ((1 / 3) ** 0.5, 0.5, 2, 2)),
        ([swapped, linked], ((2 / 3) ** 0.5, 0.75, 2, 4)),
    ]:
        figures = measure(runs, 0.5)
        measured = (figures.hota, figures.idf1, figures.id_switches, figures.people)
        assert measured == pytest.approx(expected)


@pytest.mark.parametrize("is_found", [True, False])
def test_an_ignored_face_is_neither_a_miss_nor_a_false_alarm(is_found):
    labels = {n * WINDOW_US: faces([10, 10, 30, 40], [22, 10, 30, 40]) for n in range(1, 11)}
    for rows in labels.values():
        rows[1, IGNORE] = 1
    found = [Face(1, 11, 10, 30, 40, 0.6), Face(2, 30, 10, 30, 40, 0.9)][: 1 + is_found]
    figures = measure([run_of(labels, lambda n: found)], 0.5)
    assert (figures.faces, figures.ap50, figures.precision, figures.recall) == (10, 1, 1, 1)
    assert figures.idf1 == 1


def test_person_and_ignore_are_read_as_people_write_them_and_survive_saving(tmp_path):
    rows = ["0,Ann,TRUE", "0,7,0", "0,,", "1,7.0,1.0", "1, Ann ,no"]
    text = "t_us,Person,Ignore,x,y,w,h\n" + "".join(f"{row},1,2,3,4\n" for row in rows)
    (tmp_path / "a.csv").write_text(text)
    write_labels(tmp_path / "b.csv", read_labels(tmp_path / "a.csv").faces)
    for name in ("a.csv", "b.csv"):
        table = np.vstack(list(read_labels(tmp_path / name).faces.values()))
        np.testing.assert_array_equal(table[:, PERSON], [1, 2, np.nan, 2, 1])
        np.testing.assert_array_equal(table[:, IGNORE], [1, 0, 0, 1, 0])
    for row, cause in [("1,7,0", "person '7' is labelled twice"), ("2,7,x", "ignore is 'x'")]:
        (tmp_path / "a.csv").write_text(f"{text}{row},1,2,3,4\n")
        with pytest.raises(EventfaceError, match=rf"a\.csv: line 7: {cause}"):
            read_labels(tmp_path / "a.csv")


def test_the_frame_branch_is_scored_on_videos_photos_and_recordings(cli, tmp_path):
    shots = list(scene(lambda s: [sway(s)], 0.6, frame_us=40_000))
    (data := tmp_path / "data").mkdir()
    eventface.simulate(write_labelled_video(data / "a.mp4", shots), data / "b.aedat4")
    cv2.imwrite(str(data / "c.png"), shots[0].image)
    box = ",".join(map(str, shots[0].faces[0, :4]))
    (data / "c.csv").write_text(f"x,y,w,h\n{box}\n10,10,30,40\n")
    assert "HOTA" in cli("evaluate", data, "--branch", "frames", "-o", "report").stdout
    figures = json.loads((tmp_path / "report" / "figures.json").read_text())
    count = 2 * len(shots) + 2
    assert (figures["faces"], figures["precision"]) == (count, 1)
    assert figures["recall"] == pytest.approx((count - 1) / count)
    assert figures["idf1"] == pytest.approx((2 * count - 2) / (2 * count - 1))
    with pytest.raises(EventfaceError, match=r"demo\.aedat4: it holds no frames"):
        eventface.evaluate(DEMO_RECORDING, Settings(branch="frames"))


def test_each_kind_of_mistake_is_counted():
    box = [100, 100, 60, 80]

    def found(n):
        if n > 2:
            yield Face(1 if n < 7 else 2, *box, 0.9)
        if n > 8:
            yield Face(3, 0, 0, 30, 40, 0.6)
        yield Face(4, 250, 0, 30, 40, 0.1)

    with_face = run_of({n * WINDOW_US: faces(box) for n in range(1, 11)}, found)
    figures = measure([with_face, run_of({}, found, windows=1500)], 0.5)
    assert (figures.precision, figures.recall, figures.id_switches) == (0.8, 0.8, 1)
    assert figures.ap50 == pytest.approx(81 / 101)
    assert figures.median_first_detection_ms == 40
    assert figures.false_tracks_per_minute == 6


def test_nothing_found_scores_zero():
    figures = measure([run_of({WINDOW_US: faces([1, 1, 30, 40])}, lambda n: [])], 0.5)
    assert (figures.ap50, figures.recall, figures.precision) == (0, 0, None)
    assert figures.people_never_found == 1


def test_yaw_is_read_from_the_landmarks():
    def label(nose_x):
        table = faces([0, 0, 60, 80])
        table[0, LANDMARKS] = 15, 30, 45, 30, nose_x, 45, 20, 60, 40, 60
        return table

    run = run_of(
        {WINDOW_US: label(31), 2 * WINDOW_US: label(42), 3 * WINDOW_US: label(17)}, lambda n: []
    )
    yaw = measure([run], 0.5).splits["yaw"]
    assert (yaw["frontal"].faces, yaw["turned"].faces) == (1, 2)


def test_the_command_writes_figures_a_plot_and_the_mistakes(cli, tmp_path):
    shots = list(scene(lambda s: [sway(s)], 1.0, frame_us=40_000))
    (tmp_path / "data" / "no_face").mkdir(parents=True)
    write_labelled_video(tmp_path / "data" / "face.mp4", shots)
    write_video(tmp_path / "data" / "no_face" / "wall.mp4", [np.full((64, 64), 90, np.uint8)] * 25)
    assert "simulated" in cli("evaluate", "data", "-o", "report").stdout
    figures = json.loads((tmp_path / "report" / "figures.json").read_text())
    assert figures["data"] == "simulated"
    assert figures["faces"] == 26
    assert 0.85 < figures["ap50"] < 1  # Nothing can be seen at the very first frame.
    assert figures["false_tracks"] == 0
    assert figures["face_free_seconds"] == pytest.approx(0.96)
    for name in ("precision-recall.png", "mistakes.png"):
        assert len(cv2.imread(str(tmp_path / "report" / name))) > 200
    assert "--overwrite" in cli("evaluate", "data", "-o", "report", expect=1).stderr


def test_a_damaged_recording_is_scored_as_far_as_it_goes(cli, tmp_path):
    (tmp_path / "cut.aedat4").write_bytes(DEMO_RECORDING.read_bytes()[:1_400_000])
    (tmp_path / "cut.csv").write_bytes(labels_path_for(DEMO_RECORDING).read_bytes())
    assert "cut short" in cli("evaluate", "cut.aedat4", "-o", "report", expect=3).stderr
    figures = json.loads((tmp_path / "report" / "figures.json").read_text())
    assert 0.3 < figures["recall"] < 0.8
    assert len(figures["damage"]) == 1


@pytest.mark.parametrize(
    "text",
    [
        "t_us,x,y,w,h\n1000,1.5,2,30,40\n2000,,,,\n",
        '\ufeffMy labels;;;;\r\n"T_US";X;Y;W;H\r\n1000;1,5;2;30;40\r\n;;;;\r\n2000;;;;\r\n',
        "h\tw\tnote\ty\tx\tt_us\n40\t30\tok\t2\t1.5\t1000.0\n\t\t\t\t\t2000\n\n",
    ],
)
def test_labels_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    labels = read_labels(tmp_path / "a.csv")
    assert labels.key == "t_us"
    assert {t: rows[:, :4].tolist() for t, rows in labels.faces.items()} == {
        1000: [[1.5, 2, 30, 40]],
        2000: [],
    }
    write_labels(tmp_path / "b.csv", labels.faces)
    np.testing.assert_equal(read_labels(tmp_path / "b.csv").faces, labels.faces)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no header"),
        (b"T us;x;y;w;h\n20.000;1;2;3;4\n", "line 2: t_us is '20.000'"),
        (b"t_us,x,y,w,h\n1.60512E+15,1,2,3,4\n", "line 2: t_us is '1.60512E\\+15'"),
        (b"frame,x,y,w,h\n1,1,2,3,4\n2,1,2,wide,4\n", "line 3: w is 'wide'"),
        (b"frame,x,y,w,h\n1,1,2,0,4\n", "line 2: a box needs"),
        (b"frame,x,y,w,h\n1,1,5,2,3,4\n", "line 2: more cells"),
        ("frame,x,y,w,h\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_labels_name_the_line(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(EventfaceError, match=rf"a\.csv: {cause}"):
        read_labels(tmp_path / "a.csv")


@pytest.mark.parametrize(("time", "confidence"), [("t", "class_confidence"), ("ts", "confidence")])
def test_bbox_files_are_read_by_field_name(tmp_path, time, confidence):
    fields = [(confidence, "f4"), ("h", "f4"), ("w", "f4"), (time, "u8"), ("y", "f4"), ("x", "f4")]
    np.save(tmp_path / "a_bbox.npy", np.array([(1, 40, 30, 5000, 2, 1)], fields))
    (tmp_path / "a_td.dat").touch()
    (item,) = find_items([tmp_path])
    assert item.labels.faces[5000][:, :4].tolist() == [[1, 2, 30, 40]]


def test_a_file_without_labels_is_not_taken_for_face_free(tmp_path):
    (tmp_path / "a.aedat4").touch()
    with pytest.raises(EventfaceError, match=r"a\.aedat4: no labels"):
        find_items([tmp_path])
