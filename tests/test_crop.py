"""The frame branch with the shipped backbone, alone and beside the event branch."""

import contextlib
import csv
import itertools
import operator
import threading
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import skimage.data
from helpers import SIZE, draw_heads, needs_torch, scene, sway, write_video

import eventface
from eventface import DamagedInputError, SensorSettings, Settings, TrainingSettings
from eventface.compute.boxes import iou
from eventface.compute.calibration import Calibration
from eventface.compute.model_file import USUAL_CALIBRATION
from eventface.core.bundled import DEFAULT_BACKBONE
from eventface.core.images import Pyramid
from eventface.core.results import Frame
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.frames import observer
from eventface.frames.backbone import load_backbone
from eventface.frames.detector import CENTRE_GAIN, SIZE_GAIN, FrameDetector, _towards
from eventface.pipeline.frame_branch import track_frames
from eventface.simulation.footage import Shot
from eventface.simulation.record import film
from eventface.simulation.save import save_recording

FRAME_US = 40_000
BIRTH_THRESHOLD = Settings().tracker.birth_threshold_for(sway(0)[2], SIZE)


@pytest.fixture(scope="module")
def shots():
    return list(
        scene(lambda s: [sway(s, 90, 110, 70), sway(s + 1, 250, 140, 100)], 1.2, frame_us=FRAME_US)
    )


@pytest.fixture(scope="module")
def video(tmp_path_factory, shots):
    return write_video(tmp_path_factory.mktemp("crop") / "two.mp4", [shot.image for shot in shots])


@pytest.fixture(scope="module")
def recording(tmp_path_factory, shots):
    path = tmp_path_factory.mktemp("crop") / "two.aedat4"
    save_recording(shots, path, SensorSettings())
    return path


def crop_images(images):
    frames = (Frame(n * FRAME_US, image) for n, image in enumerate(images))
    return list(track_frames(frames, Settings()))


def noisy(image, count):
    """As a camera gives a still scene."""
    noise = np.random.default_rng(0).normal(0, 4, (count, *image.shape))
    return (image + noise).clip(0, 255).astype(np.uint8)


def ids_on(results, shots, person):
    labels = {shot.t_us: shot.faces[person, :4] for shot in shots}
    return [
        next(
            (face.track_id for face in result.faces if iou(face.box, labels[result.t_us]) > 0.6),
            None,
        )
        for result in results
        if result.t_us in labels
    ]


def assert_both_followed(results, shots):
    assert len(results) == len(shots)
    assert {frozenset(ids_on(results, shots, person)) for person in (0, 1)} == {
        frozenset({1}),
        frozenset({2}),
    }
    assert {len(result.faces) for result in results} == {2}


def test_two_faces_in_a_video(video, shots):
    assert_both_followed(list(eventface.crop(video)), shots)
    assert DEFAULT_BACKBONE.stat().st_size <= 2_000_000


def test_results_come_fewer_than_four_frames_late(shots):
    frames = iter([Frame(shot.t_us, shot.image) for shot in shots])
    for given, _ in enumerate(track_frames(frames, Settings()), 1):
        assert len(shots) - operator.length_hint(frames) - given < 4


@pytest.mark.parametrize("name", ["coffee", "brick", "rocket", "text", "grass"])
def test_no_face_gives_no_crop(name):
    photo = getattr(skimage.data, name)()
    assert not any(
        result.faces for result in crop_images(photo[n:, n:][:160, :400] for n in range(10))
    )


def test_a_half_hidden_face_is_held_and_one_that_leaves_is_not():
    """Only a face that has been clear for a while is held."""
    face = draw_heads([sway(0)])[0]
    covered = face.copy()
    covered[120:, 100:240] = skimage.data.brick()[:140, :140]
    results = crop_images(
        [face] * 30 + [covered] * 20 + [face] * 5 + [np.full_like(face, 110)] * 15
    )
    assert [[f.track_id for f in r.faces] for r in results[:55]] == [[1]] * 55
    assert not any(result.faces for result in results[62:])


def test_a_face_that_fades_into_something_else_is_not_held():
    face, other = draw_heads([sway(0)])[0], cv2.resize(skimage.data.gravel(), SIZE)
    fading = [cv2.addWeighted(face, 1 - s, other, s, 0) for s in np.linspace(0, 1, 30)]
    results = crop_images([face] * 10 + fading + [other] * 5)
    assert results[9].faces
    assert not any(result.faces for result in results[-6:])


def test_what_stays_just_above_the_threshold_is_never_cropped(monkeypatch):
    frames = [Frame(n * FRAME_US, i) for n, i in enumerate(noisy(draw_heads([sway(0)])[0], 100))]
    calibrate, ceiling = Calibration.__call__, BIRTH_THRESHOLD + 0.2
    monkeypatch.setattr(Calibration, "__call__", lambda *given: min(calibrate(*given), ceiling))
    results = list(track_frames(frames, Settings(min_score=0)))
    assert all(result.faces for result in results)
    assert max(face.score for result in results for face in result.faces) < 0.5


def test_a_faint_face_in_a_short_clip_is_cropped_once_its_frames_add_up(monkeypatch):
    frames = [Frame(n * 33_333, i) for n, i in enumerate(noisy(draw_heads([sway(0)])[0], 8))]
    calibrate, ceiling = Calibration.__call__, BIRTH_THRESHOLD + 0.7
    monkeypatch.setattr(Calibration, "__call__", lambda *given: min(calibrate(*given), ceiling))
    counts = [len(result.faces) for result in track_frames(frames, Settings())]
    assert counts[0] == 0
    assert counts[-2:] == [1, 1]


@pytest.mark.parametrize(("margin", "faces"), [(0.2, 1), (-0.2, 0)])
def test_a_single_photo_is_judged_at_once(monkeypatch, margin, faces):
    calibrate, ceiling = Calibration.__call__, BIRTH_THRESHOLD + margin
    monkeypatch.setattr(Calibration, "__call__", lambda *given: min(calibrate(*given), ceiling))
    (result,) = crop_images([draw_heads([sway(0)])[0]])
    assert len(result.faces) == faces


def test_a_repeated_frame_is_no_new_evidence(monkeypatch):
    calibrate, ceiling = Calibration.__call__, BIRTH_THRESHOLD + 2
    monkeypatch.setattr(Calibration, "__call__", lambda *given: min(calibrate(*given), ceiling))
    image = draw_heads([sway(0)])[0]
    assert crop_images(noisy(image, 30))[-1].faces
    assert not any(result.faces for result in crop_images([image] * 30))


@pytest.mark.parametrize("away", range(20, 24))
@pytest.mark.parametrize("height", [36, 70])
def test_a_face_that_returns_elsewhere_is_found_in_that_frame(away, height):
    before, gone, back = (draw_heads(h)[0] for h in ([(90, 90, height)], [], [(250, 150, height)]))
    results = crop_images([before] * 10 + [gone] * away + [back] * 6)
    assert [len(result.faces) for result in results[-8:]] == [0, 0] + [1] * 6


def test_a_square_moves_part_of_the_way_to_its_face():
    moved = _towards(np.array([80.0, 80, 40, 40]), np.array([80.0, 60, 60, 60]))
    assert moved[2:] == pytest.approx([40 + 20 * SIZE_GAIN] * 2)
    assert moved[:2] + moved[2:] / 2 == pytest.approx(100 + CENTRE_GAIN * np.array([10, -10]))


def test_an_unsure_face_scores_the_same_in_a_mirror(monkeypatch):
    backbone, image = load_backbone(), draw_heads([(173, 130, 90)])[0]
    looker, box = observer.Observer(backbone, backbone, "original"), np.array([139.0, 85, 68, 90])

    def difference():
        views = map(Pyramid, (image, image[:, ::-1].copy()))
        direct, mirrored = (looker.observe(view, view, box) for view in views)
        mirrored.box[0] = SIZE[0] - mirrored.box[0] - mirrored.box[2]
        return max(abs(direct.log_odds - mirrored.log_odds), *np.abs(direct.box - mirrored.box))

    monkeypatch.setattr(observer, "UNSURE", (0, 0))
    alone = difference()
    monkeypatch.setattr(observer, "UNSURE", (-99, 99))
    assert difference() < alone / 5


def test_a_fair_face_is_cropped_in_the_frames_that_wait_when_it_is_proven(monkeypatch):
    """It takes five frames, and so two windows."""
    fair = BIRTH_THRESHOLD + 1
    monkeypatch.setattr(Calibration, "__call__", lambda _, logit: fair if logit > 8 else -9.0)
    results = crop_images(noisy(draw_heads([sway(0)])[0], 8))
    assert [len(result.faces) for result in results] == [0, 0] + [1] * 6


def test_a_cut_starts_afresh():
    first = draw_heads([sway(0)])[0]
    second = np.where(first == 110, 255 - skimage.data.coffee()[:260, :346, 0], first // 2)
    ids = [[face.track_id for face in r.faces] for r in crop_images([first] * 5 + [second] * 5)]
    assert ids == [[1]] * 5 + [[2]] * 5


def test_a_rotated_phone_video_with_a_variable_rate(tmp_path, shots):
    times_ms = [
        0,
        *itertools.accumulate(itertools.islice(itertools.cycle([20, 70, 33]), len(shots) - 1)),
    ]
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "14", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = SIZE
        stream.codec_context.time_base = Fraction(1, 1000)
        stream.set_display_rotation(-90)
        for shot, t_ms in zip(shots, times_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(np.rot90(shot.image).copy(), "gray")
            frame.pts, frame.time_base = t_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    retimed = [shot._replace(t_us=t_ms * 1000) for shot, t_ms in zip(shots, times_ms, strict=True)]
    assert_both_followed(list(eventface.crop(tmp_path / "phone.mp4")), retimed)


def test_a_folder_goes_in_natural_order_and_past_a_bad_picture(tmp_path, shots):
    for number, shot in enumerate(shots):
        cv2.imwrite(str(tmp_path / f"frame{number}.png"), shot.image)
    (tmp_path / "frame7.png").write_text("broken")
    results = []
    with pytest.raises(DamagedInputError, match=r"frame7\.png: not a picture"):
        results.extend(eventface.crop(tmp_path))
    assert_both_followed(results, shots[:7] + shots[8:])


@pytest.mark.parametrize(
    "convert",
    [lambda grey: grey.astype("u2") * 4, lambda grey: np.dstack([grey] * 3)],
    ids=["16-bit", "colour"],
)
def test_a_recording_of_frames_only(tmp_path, shots, convert):
    writer = Aedat4Writer(tmp_path / "a.aedat4", SIZE, "camera", frames=True)
    for shot in shots:
        writer.write(Frame(shot.t_us, convert(shot.image)))
    writer.close()
    path = tmp_path / "frames.aedat4"
    path.write_bytes((tmp_path / "a.aedat4").read_bytes().replace(b">EVTS<", b">IMUS<"))
    assert_both_followed(list(eventface.crop(path)), shots)
    assert list(eventface.detect(path)) == list(eventface.crop(path))


def test_the_command_writes_rows_a_video_and_crops(cli, tmp_path, video, shots):
    cli("crop", video, "-o", "a.csv", "-o", "a.mp4", "--crops", "clips", "--crop-size", 96)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert (len(rows), {row["branch"] for row in rows}) == (2 * len(shots), {"frames"})
    for name, width in (("clips/track_0001.mp4", 96), ("clips/track_0002.mp4", 96), ("a.mp4", 692)):
        with av.open(str(tmp_path / name)) as clip:
            assert [frame.width for frame in clip.decode(video=0)] == [width] * len(shots)
    assert "holds crops already" in cli("crop", video, "--crops", "clips", expect=1).stderr
    cli("crop", video, "--crops", "series", "--images")
    series = sorted((tmp_path / "series" / "track_0001").iterdir())
    assert [cv2.imread(str(path)).shape for path in series] == [(160, 160, 3)] * len(shots)


def assert_fused(results, shots):
    assert [result.t_us for result in results] == sorted(result.t_us for result in results)
    settled = [result for result in results if result.t_us > 300_000]
    assert {result.branch for result in settled} == {"events", "frames"}
    assert {frozenset(ids_on(settled, shots, person)) for person in (0, 1)} == {
        frozenset({1}),
        frozenset({2}),
    }


def test_both_branches_run_in_time_order_with_one_id_a_face(recording, shots):
    results = list(eventface.detect(recording))
    assert_fused(results, shots)
    assert results == list(eventface.detect(recording))
    for branch in ("events", "frames"):
        assert {r.branch for r in eventface.detect(recording, Settings(branch=branch))} == {branch}


def test_an_outside_video_is_paired_by_its_offset(tmp_path, shots):
    save_recording(shots, tmp_path / "a.aedat4", SensorSettings(), frames=False)
    first_us = eventface.detect(tmp_path / "a.aedat4").open().source.packets().__next__().t_us[0]
    write_video(
        tmp_path / "late.mp4", [cv2.resize(shot.image, None, fx=2, fy=2) for shot in shots[5:]]
    )
    settings = Settings(video=tmp_path / "late.mp4", video_offset_us=int(5 * FRAME_US - first_us))
    assert_fused(list(eventface.detect(tmp_path / "a.aedat4", settings)), shots)


def test_frames_keep_a_still_faces_event_track_alive(tmp_path):
    """A pattern that only the events see, as from an infrared projector, hides the face in them."""
    shots = list(scene(lambda s: [sway(min(s, 0.6))], 2.0, frame_us=FRAME_US))
    clean = {shot.t_us: shot.image.copy() for shot in shots}
    for number, shot in enumerate(shots[20:]):
        shot.image[:] = 128 + 90 * np.sin((np.arange(SIZE[0]) - 2 * number) / 4)
    writer = Aedat4Writer(tmp_path / "a.aedat4", SIZE, "camera", frames=True)
    for part in film(shots, SensorSettings()):
        writer.write(Frame(part.t_us, clean[part.t_us]) if isinstance(part, Shot) else part)
    writer.close()

    def held(branch):
        results = eventface.detect(tmp_path / "a.aedat4", Settings(branch=branch))
        return np.mean(
            [bool(r.faces) for r in results if r.branch == "events" and r.t_us > 1_200_000]
        )

    assert held("events") < 0.5
    assert held("both") > 0.95


@pytest.mark.parametrize("fault", ["slow", "broken"])
def test_live_events_never_wait_for_a_frame(monkeypatch, recording, fault):
    released = threading.Event()

    def update(self, frame):
        if fault == "broken":
            raise ValueError("a broken frame")
        assert released.wait(30)
        return []

    run = eventface.detect(recording, realtime=True).open()
    monkeypatch.setattr(FrameDetector, "update", update)
    began = time.monotonic()
    reported = pytest.raises(DamagedInputError, match=r"frame branch failed.*a broken frame")
    with reported if fault == "broken" else contextlib.nullcontext():
        for result in run:
            if result.t_us >= 1_000_000:
                released.set()
    assert result.t_us >= 1_200_000
    assert time.monotonic() - began < 20
    assert run.statistics.dropped_frames >= 15


@needs_torch
def test_a_backbone_can_be_trained(tmp_path, shots):
    cv2.imwrite(str(tmp_path / "a.png"), shots[0].image[:, 170:])
    (tmp_path / "a.csv").write_text(
        "x,y,w,h\n" + ",".join(map(str, shots[0].faces[1, :4] - (170, 0, 0, 0)))
    )
    settings = TrainingSettings(preset="frames", scenes=500, steps=200, batch=48)
    eventface.train([tmp_path / "a.png"], tmp_path / "b.npz", settings)
    assert load_backbone(tmp_path / "b.npz").calibration != USUAL_CALIBRATION["frames"]
    results = list(
        eventface.crop(tmp_path / "a.png", Settings(backbone=tmp_path / "b.npz", min_score=0))
    )
    best = max(results[0].faces, key=lambda face: face.score)
    assert iou(best.box, shots[0].faces[1, :4] - (170, 0, 0, 0)) > 0.5
