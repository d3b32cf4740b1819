"""The shipped model on simulated scenes."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
from helpers import SIZE, draw_heads, random_events, scene, sway, track_scene

from eventface import Detector, SensorSettings, Settings, TrackerSettings
from eventface.compute.boxes import iou
from eventface.core.detections import Detection, TrackState
from eventface.core.events import select
from eventface.core.results import Frame
from eventface.detection.follower import STALE_US, Follower
from eventface.events.decay import still
from eventface.pipeline.frame_branch import track_frames
from eventface.simulation.footage import Shot
from eventface.simulation.record import film
from eventface.tracking.track import Track


def finder_of(result, label):
    """The id of the track on this face."""
    return next((f.track_id for f in result.faces if iou(f.box, label[:4]) >= 0.5), None)


def ids_in(windows):
    return {face.track_id for result, _ in windows for face in result.faces}


def recall(windows, after_us=200_000):
    found = [finder_of(r, face) for r, faces in windows if r.t_us > after_us for face in faces]
    return np.mean([track_id is not None for track_id in found])


@pytest.mark.parametrize(
    ("size", "height"), [(SIZE, 30), (SIZE, 70), (SIZE, 240), ((128, 128), 60), ((641, 479), 300)]
)
def test_faces_of_any_size_are_found(size, height):
    windows = track_scene(lambda s: [sway(s, size[0] / 2, size[1] / 2, height)], 0.8, size)
    assert recall(windows) > 0.9
    assert len(ids_in(windows)) == 1


@pytest.mark.parametrize("branch", ["events", "frames"])
@pytest.mark.parametrize(
    "heads",
    [
        lambda s: [sway(s, 290 - 100 * s, 120, 62), sway(s + 1, 50 + 100 * s, 125, 70)],
        lambda s: [sway(s, 50 + 100 * s, 130, 55), sway(s + 1, 170, 130, 80)],
    ],
    ids=["both walk", "one stands"],
)
def test_a_head_that_passes_wholly_behind_another_keeps_its_id(heads, branch):
    if branch == "events":
        windows = track_scene(heads, 2.4)
    else:
        shots = list(scene(heads, 2.4, frame_us=40_000))
        results = track_frames([Frame(shot.t_us, shot.image) for shot in shots], Settings())
        windows = list(zip(results, (shot.faces for shot in shots), strict=True))
    apart = [(result, faces) for result, faces in windows if abs(faces[0, 0] - faces[1, 0]) > 100]
    assert recall(apart) > 0.95
    assert len(ids_in(windows)) == 2
    for person in range(2):
        assert len({finder_of(result, faces[person]) for result, faces in apart} - {None}) == 1


def test_a_small_face_in_front_of_a_large_one_is_followed():
    windows = track_scene(lambda s: [sway(s, 200, 130, 200), (30 + 90 * s, 170, 45)], 1.8)
    last, faces = windows[-1]
    assert {finder_of(last, face) for face in faces} == ids_in(windows) == {1, 2}


def test_a_face_that_leaves_and_returns_keeps_its_id():
    windows = track_scene(lambda s: [sway(s, 430 - 160 * abs(s - 1.2), height=70)], 2.4)
    assert not windows[60][0].faces
    assert windows[-1][0].faces
    assert ids_in(windows) == {1}


def test_several_faces_keep_their_own_ids():
    def heads(s):
        return [sway(s, 60, 80, 50), sway(s + 1, 170, 160, 80), sway(s + 2, 285, 90, 60)]

    windows = track_scene(heads, 1.5)
    assert recall(windows, 400_000) > 0.95
    assert len(ids_in(windows)) == 3
    for person in range(3):
        assert len({finder_of(result, faces[person]) for result, faces in windows} - {None}) == 1


@pytest.mark.parametrize("noise_hz", [0.0, 2.0])
def test_a_face_that_holds_still_for_ten_seconds_keeps_its_track(noise_hz):
    windows = track_scene(
        lambda s: [sway(min(s, 0.7) + max(s - 10.7, 0))], 11.5, shot_noise_hz=noise_hz
    )
    assert recall(windows) == 1
    stopped, rested = (windows[index][0].faces[0].box for index in (150, 530))
    assert iou(stopped, rested) > 0.8
    assert len(ids_in(windows)) == 1


@pytest.mark.parametrize(
    ("heads", "gone_us"),
    [
        (lambda s: [sway(s)] if s < 0.8 else [], 800_000),
        (lambda s: [sway(s, 250 + 400 * max(s - 0.5, 0))], 830_000),
        (lambda s: [sway(s, 170, 130 + 900 * max(s - 0.6, 0))], 800_000),
    ],
    ids=["vanishes", "walks out", "ducks"],
)
def test_a_face_that_leaves_loses_its_track(heads, gone_us):
    windows = track_scene(heads, 2.0)
    last_us = max(result.t_us for result, _ in windows if result.faces)
    assert 500_000 < last_us <= gone_us + 300_000


def test_a_face_that_leaves_a_busy_scene_loses_its_track():
    def shots():
        for shot in scene(lambda s: [sway(s)] if s < 1 else [], 2.0):
            ground = np.roll(skimage.data.coffee()[..., 0], shot.t_us // 20_000, 1)[:260, :346]
            yield shot._replace(image=np.where(shot.image == 110, ground, shot.image))

    detector = Detector(SIZE)
    packets = (part for part in film(shots(), SensorSettings()) if not isinstance(part, Shot))
    last_us = max(r.t_us for events in packets for r in detector.update(events) if r.faces)
    assert 900_000 < last_us <= 1_300_000


def test_a_fast_face_keeps_its_id():
    windows = track_scene(lambda s: [(173 + 110 * np.sin(4 * s), 130, 60)], 1.6)
    assert recall(windows) > 0.9
    assert len(ids_in(windows)) == 1


def test_noise_makes_no_track(rng):
    results = Detector(SIZE).update(random_events(rng, 900_000, SIZE, 2_000_000))
    assert len(results) == 99
    assert not any(result.faces for result in results)


def test_the_kcf_alone_follows_a_face():
    def planes_with_head_at(x, y):
        image, faces = draw_heads([(x, y, 80)], (352, 264))
        edges = np.hypot(*np.gradient(image.astype(np.float32))) / 20
        return still(np.repeat(edges[..., None], 4, axis=2)), faces[0, :4]

    planes, box = planes_with_head_at(150, 120)
    track = Track(Detection("events", tuple(box), 10.0), 0, SIZE, TrackerSettings())
    track.state, follower = TrackState.CONFIRMED, Follower()
    follower.learn(SimpleNamespace(fading=planes), [track])
    planes, moved = planes_with_head_at(161, 113)
    assert not follower.follow(SimpleNamespace(fading=planes), [track]).found, "no events yet"
    track.predict(20_000, 20_000, 0.1)
    (found,) = follower.follow(SimpleNamespace(fading=planes), [track]).found
    np.testing.assert_allclose(found.box, moved, atol=2)
    track.predict(20_000 + STALE_US, STALE_US, 0)
    assert not follower.follow(SimpleNamespace(fading=planes), [track]).found, "an old template"


@pytest.mark.parametrize("seed", range(4))
def test_any_split_into_packets_gives_the_same_rows(demo_events, demo_results, seed):
    rng = np.random.default_rng(seed)
    count = len(demo_events.t_us)
    cuts = [0, *np.sort(rng.integers(count, size=10**seed - 1)), count, count]
    detector, results = Detector(SIZE), []
    for first, stop in itertools.pairwise(cuts):
        results += detector.update(select(demo_events, slice(first, stop)))
    assert results + detector.flush() == demo_results
    assert sum(bool(result.faces) for result in results) > 70


def test_taking_pictures_changes_no_row(demo_events, demo_results):
    detector = Detector(SIZE, pictures=True)
    assert detector.update(demo_events) + detector.flush() == demo_results


def test_epoch_time_gives_the_same_faces(demo_events, demo_results):
    epoch_us = 1_700_000_000_000_000
    results = Detector(SIZE).update(demo_events._replace(t_us=demo_events.t_us + epoch_us))
    expected = [(result.t_us + epoch_us, result.faces) for result in demo_results[:-1]]
    assert [(result.t_us, result.faces) for result in results] == expected


@pytest.mark.parametrize("flip", [None, "horizontal", "vertical"])
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_flip_and_rotate_undo_the_mounting(demo_events, demo_results, flip, rotate):
    events = select(demo_events, demo_events.t_us < 300_000)
    mounted = np.rot90(np.arange(346 * 260).reshape(260, 346), rotate // 90)
    mounted = np.flip(mounted, {None: (), "horizontal": 1, "vertical": 0}[flip])
    y, x = np.divmod(np.argsort(mounted.ravel())[events.y * 346 + events.x], mounted.shape[1])
    detector = Detector(mounted.shape[::-1], Settings(flip=flip, rotate=rotate))
    assert detector.update(events._replace(x=x, y=y)) == demo_results[:14]
