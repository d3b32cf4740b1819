"""The tracker alone, on made-up detections."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from eventface import TrackerSettings
from eventface.core.detections import Detection, Detections, TrackState
from eventface.detection.detector import together
from eventface.tracking.assignment import assign
from eventface.tracking.kalman import BoxFilter
from eventface.tracking.tracker import Tracker

STEP_US, BUSY, CLEAR = 20_000, 0.2, 10.0
TENTATIVE, CONFIRMED, OCCLUDED, LOST = TrackState


def face(x, y=100, h=60, log_odds=CLEAR, kind="events", appearance=None):
    return Detection(kind, (x - 0.375 * h, y - h / 2, 0.75 * h, h), log_odds, appearance)


class Scene:
    def __init__(self, **settings):
        self.tracker = Tracker((346, 260), TrackerSettings(**settings))

    def step(self, *found, events=BUSY, times=1, looks=True):
        """The x of each confirmed track, by id."""
        tracker = self.tracker
        for _ in range(times):
            tracker.predict(tracker.t_us + STEP_US, STEP_US, [events] * len(tracker.tracks))
            if looks:
                tracker.update(Detections("events", found, tuple(tracker.tracks)), tracker.t_us)
            tracker.review()
        shown = [track for track in tracker.tracks if track.state is CONFIRMED]
        return {tracker.identify(track): track.motion.filter.x for track in shown}

    @property
    def states(self):
        return [track.state for track in self.tracker.tracks]


def test_the_filter_is_the_textbook_one(rng):
    settings, dt = TrackerSettings(), 0.02
    box = BoxFilter((0.0, 0.0, 30.0, 40.0), 0.01, settings)
    mean, q = np.array([15.0, 0]), settings.acceleration_noise**2
    covariance, move = np.diag([0.01, q * settings.recent_us / 1e6]), np.array([[1, dt], [0, 1]])
    for measured, variance in zip(rng.normal(20, 5, 30), rng.uniform(1e-3, 0.1, 30), strict=True):
        mean = move @ mean
        noise = q * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        covariance = move @ covariance @ move.T + noise
        gain = covariance[:, 0] / (covariance[0, 0] + variance)
        mean, covariance = (
            mean + gain * (measured - mean[0]),
            covariance - np.outer(gain, covariance[0]),
        )
        box.predict(dt, dt, 1)
        box.update_box(measured - box.x, 0, 30, 40, variance)
        assert (box.x, box.vx) == pytest.approx(mean)


def test_assignment_is_optimal(rng):
    for _ in range(200):
        gains = rng.normal(0, 1, rng.integers(1, 6, 2))
        best = gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
        pairs = assign(gains.tolist(), lambda i, j: 0)
        assert len(set(pairs.values())) == len(pairs)
        assert sum(gains[pair] for pair in pairs.items()) == pytest.approx(best)


def test_a_clear_face_is_confirmed_at_once_and_a_fair_one_by_new_events():
    assert Scene().step(face(100))
    assert Scene().step(face(100, log_odds=5), times=10)
    assert not Scene().step(face(100, log_odds=5), times=1000, events=0)
    assert not Scene().step(face(100, log_odds=2), times=1000)


@pytest.mark.parametrize("events", [0.02, BUSY, math.inf])
def test_clutter_just_above_the_threshold_never_adds_up_to_a_face(events):
    threshold = TrackerSettings().birth_threshold_for(60, (346, 260))
    assert not Scene().step(face(100, log_odds=threshold + 0.2), events=events, times=1000)


@pytest.mark.parametrize("ending", [{}, {"events": 0, "times": 25, "looks": False}])
def test_a_faint_newcomer_stays_tentative_until_it_is_missed_or_silent(ending):
    scene = Scene()
    scene.step(face(100, log_odds=2))
    (first,) = scene.tracker.tracks
    scene.step(face(100, log_odds=2), times=100)
    assert scene.tracker.tracks == [first]
    scene.step(**ending)
    assert not scene.tracker.tracks


def test_a_scan_saves_a_newcomer_that_its_verification_has_missed():
    scene = Scene()
    scene.step(face(100, log_odds=2))
    tracker, (newcomer,) = scene.tracker, scene.tracker.tracks
    verified = Detections("events", [face(102, log_odds=-3)], [newcomer])
    tracker.update(together(verified, Detections("events", [face(104, log_odds=2)])), tracker.t_us)
    tracker.review()
    assert tracker.tracks == [newcomer]


@pytest.mark.parametrize("scores", [(2, 5), (5, 2)])
def test_a_face_that_is_both_verified_and_scanned_is_found_once_at_its_best(scores):
    verified = Detections("events", [face(100, log_odds=scores[0])], ["its track"])
    scanned = Detections("events", [face(104, log_odds=scores[1]), face(200, log_odds=1)])
    _, found, sought = together(verified, scanned)
    assert [detection.log_odds for detection in found] == [5, 1]
    assert sought == ["its track"]


def test_two_newcomers_that_are_led_to_one_face_become_one_track():
    scene = Scene()
    scene.step(face(100, h=90, log_odds=5), face(100, h=50, log_odds=5))
    assert scene.states == [TENTATIVE] * 2
    assert len(scene.step(face(100, h=72), face(100, h=62))) == 1


def test_poor_detections_hardly_change_a_tracks_size():
    scene = Scene()
    scene.step(face(100), times=20)
    assert scene.step(face(105, h=72, log_odds=1), times=25) == {1: pytest.approx(105, abs=1)}
    assert scene.tracker.tracks[0].box[3] < 64


def test_the_size_keeps_up_with_a_face_that_comes_closer():
    scene = Scene()
    scene.step(face(170, h=40), times=20)
    for height in 40 * 1.08 ** np.arange(15):
        assert list(scene.step(face(170, h=height))) == [1]
        assert scene.tracker.tracks[0].box[3] > 0.88 * height


def test_a_large_face_needs_less_than_a_small_one_but_still_more_than_a_known_one():
    assert not Scene().step(face(170, h=40, log_odds=3.5), times=100)
    assert Scene().step(face(170, h=100, log_odds=3.5), times=10)
    assert not Scene().step(face(170, h=250, log_odds=2), times=100)


def test_a_face_is_not_reported_while_it_is_missed_and_then_goes_on_at_once():
    scene = Scene()
    scene.step(face(100), times=20)
    (track,) = scene.tracker.tracks
    assert scene.step(events=0.3)
    assert track.score < 0.5
    assert list(scene.step(face(100, log_odds=2))) == [1]
    assert track.score > 0.5


def test_a_proven_detection_confirms_a_track_without_raising_its_score():
    scene = Scene()
    assert not scene.step(face(100, log_odds=3.6))
    assert scene.step(face(100, log_odds=3.6)._replace(is_proven=True), events=0)
    assert scene.tracker.tracks[0].score == pytest.approx(0.75)


def test_silence_is_no_evidence_against_a_face():
    scene = Scene()
    scene.step(face(100), times=5)
    assert scene.step(face(104, log_odds=-9), events=0, times=5000) == {1: 100}
    assert not scene.step(times=10)


@pytest.mark.parametrize("log_odds", [-1, -9])
def test_a_track_on_something_else_ends_within_300_ms_however_sure_it_was(log_odds):
    scene = Scene()
    scene.step(face(100), times=500)
    assert not scene.step(face(100, log_odds=log_odds), times=15)


@pytest.mark.parametrize(("away_s", "x", "track_id"), [(4, 110, 1), (6, 110, 2), (1, 330, 2)])
def test_a_face_keeps_its_id_if_it_returns_soon_and_nearby(away_s, x, track_id):
    scene = Scene()
    scene.step(face(100), times=5)
    scene.step(times=away_s * 50)
    assert list(scene.step(face(x), times=2)) == [track_id]


@pytest.mark.parametrize("speeds", [(2, -2), (0, -3), (1, -1), (4, 0)])
def test_faces_of_one_size_that_cross_keep_their_ids(speeds):
    scene, states = Scene(), set()
    for step in range(-35, 36):
        front, back = (170 + speed * step for speed in speeds)
        shown = scene.step(face(front), *[face(back)] * (abs(front - back) > 35))
        states |= set(scene.states)
        assert shown[1] == pytest.approx(front, abs=3)
    assert shown == pytest.approx({1: front, 2: back}, abs=3)
    assert states == {CONFIRMED, OCCLUDED}


def test_occlusion_never_deletes():
    scene = Scene()
    for x in np.linspace(260, 210, 250):
        scene.step(face(170), face(x))
    assert list(scene.step(face(170), times=3000)) == [1]
    assert scene.states == [CONFIRMED, OCCLUDED]
    assert scene.step(face(170), face(225), times=2) == pytest.approx({1: 170, 2: 225}, abs=2)


def test_a_small_face_in_front_of_a_large_one_is_kept():
    shown = Scene().step(face(170, h=200), face(180, h=40), times=50)
    assert shown == pytest.approx({1: 170, 2: 180})


@pytest.mark.parametrize(("weight", "expected"), [(16, {2: 150, 1: 190}), (0, {1: 150, 2: 190})])
def test_appearance_tells_who_is_who_after_both_were_hidden(weight, expected):
    scene, (first, second) = Scene(appearance_weight=weight), np.eye(2, dtype=np.float32)
    scene.step(face(140, appearance=first), face(200, appearance=second), times=20)
    scene.step(times=50)
    shown = scene.step(face(150, appearance=second), face(190, appearance=first), times=3)
    assert shown == pytest.approx(expected, abs=5)


LEAVER, STRANGER = np.eye(2, dtype=np.float32)


def walk(scene, start, end, appearance, **more):
    for x in range(start, end, 3 if end > start else -3):
        shown = scene.step(face(x, appearance=appearance, **more))
    return list(shown)


@pytest.mark.parametrize(("who", "track_id"), [(LEAVER, 1), (STRANGER, 2)])
def test_whoever_comes_in_where_a_face_is_leaving_is_known_by_appearance(who, track_id):
    scene = Scene()
    walk(scene, 120, 40, LEAVER)
    walk(scene, 40, 25, LEAVER, log_odds=2)
    assert walk(scene, 25, 26, who) == [track_id]
    assert walk(scene, 28, 340, who) == [track_id]
    if who is STRANGER:
        assert list(scene.step(face(25, appearance=LEAVER), times=10)) == [1]


def test_a_face_in_the_middle_keeps_its_id_however_its_appearance_changes():
    scene = Scene()
    scene.step(face(170, appearance=LEAVER), times=20)
    scene.step(face(170, appearance=LEAVER, log_odds=2), times=5)
    assert list(scene.step(face(170, appearance=STRANGER), times=20)) == [1]


def test_speed_alone_puts_no_face_in_doubt_while_it_is_far_from_the_side():
    scene = Scene()
    for x in range(320, 180, -8):
        scene.step(face(x, appearance=LEAVER))
    scene.step(face(176, appearance=LEAVER, log_odds=2))
    assert walk(scene, 168, 120, STRANGER) == [1]


def test_two_tracks_do_not_take_one_face_in_turns():
    """A face that turns at the side passes for a stranger, and then turns to and fro."""
    scene = Scene()
    walk(scene, 120, 40, LEAVER)
    walk(scene, 40, 25, LEAVER, log_odds=2)
    poses = [STRANGER, LEAVER] * 3
    ids = [list(scene.step(face(28, appearance=pose), times=10)) for pose in poses]
    assert ids == [[2], [1], [1], [1], [1], [1]]


def test_a_face_that_was_seen_beside_another_is_no_stand_in_for_it():
    scene = Scene()
    scene.step(face(140, appearance=LEAVER), face(200, appearance=STRANGER), times=20)
    walk(scene, 200, 140, STRANGER)
    poses = [LEAVER, STRANGER]
    assert [list(scene.step(face(140, appearance=p), times=10)) for p in poses] == [[1], [2]]


def test_a_face_that_has_travelled_behind_another_keeps_its_id():
    scene = Scene()
    for step in range(100):
        front = 20 + 3 * step
        scene.step(face(90), face(front)) if front < 60 else scene.step(face(front))
    assert scene.step(face(320), face(275), times=3) == pytest.approx({2: 320, 1: 275}, abs=4)


def test_a_detection_stays_with_the_row_that_it_is_like():
    """Two pairs would gain more than one, if the second row took the first one's face."""
    likenesses = [[5, -5], [-5, -5]]
    assert assign([[7, 2], [7, -1]], lambda i, j: likenesses[i][j]) == {0: 0}


def test_a_late_frame_corrects_the_path_by_its_own_time():
    """At 200 px/s. The events have it 6 px too far right, and frames come 100 ms late."""
    scene = Scene()
    tracker = scene.tracker
    for step in range(10):
        scene.step(face(56 + 4 * step))
    (track,) = tracker.tracks
    for step in range(10, 40):
        x = 56 + 4 * step
        tracker.predict(tracker.t_us + STEP_US, STEP_US, [BUSY])
        tracker.update(Detections("kcf", [face(x, kind="kcf")], [track]), tracker.t_us)
        late = Detections("frames", [face(50 + 4 * (step - 5), kind="frames")])
        tracker.update(late, tracker.t_us - 5 * STEP_US)
    assert tracker.tracks == [track]
    assert track.motion.filter.x == pytest.approx(50 + 4 * step, abs=1.5)
    left, _, w, _ = track.motion.box_at(tracker.t_us - 5 * STEP_US)
    assert left + w / 2 == pytest.approx(30 + 4 * step, abs=1.5)


def test_a_resting_face_is_not_hidden_by_a_busy_neighbour():
    scene = Scene()
    scene.step(face(100), face(150), times=5)
    tracker = scene.tracker
    for _ in range(50):
        tracker.predict(tracker.t_us + STEP_US, STEP_US, [0.001, BUSY])
        found = [face(100, log_odds=-2), face(150)]
        tracker.update(Detections("events", found, tuple(tracker.tracks)), tracker.t_us)
        tracker.review()
    assert scene.states == [CONFIRMED, CONFIRMED]


def test_any_detections_leave_finite_boxes_and_distinct_ids(rng):
    scene = Scene()
    for events in itertools.islice(itertools.cycle([0, 1e-9, -0.01, 0.05, 50, math.inf]), 1500):
        found = rng.uniform((-20, -20, 18, -12), (366, 280, 250, 15), (rng.integers(4), 4))
        shown = scene.step(*(face(*row) for row in found.tolist()), events=events)
        assert len(shown) == scene.states.count(CONFIRMED)
        for track in scene.tracker.tracks:
            assert np.isfinite(track.box).all()
            assert min(track.box[2:]) > 0
            assert (track.score >= 0.5) == (track.state is CONFIRMED and not track.is_missing)
