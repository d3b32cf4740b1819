"""What flows through the pipeline, and the one state that both branches share."""

import inspect
import pydoc

import numpy as np
import pytest
from helpers import SIZE, assert_same_events, between, scene, sway
from pydantic import BaseModel

import eventface
from eventface import DEMO_RECORDING, Detector, SensorSettings, Settings
from eventface.compute.boxes import iou
from eventface.core.events import Events
from eventface.core.results import Frame
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.simulation.record import film


def recording_with(path, shots, picture=lambda shot: shot.image):
    writer = Aedat4Writer(path, SIZE, "camera", frames=True)
    for part in film(shots, SensorSettings()):
        writer.write(part if isinstance(part, Events) else Frame(part.t_us, picture(part)))
    writer.close()
    return path


@pytest.mark.parametrize("window_us", [20_000, 100_000])
def test_results_carry_their_windows_events_when_asked(demo_events, window_us):
    settings = Settings(window_us=window_us)
    results = list(eventface.detect(DEMO_RECORDING, settings, events=True))
    for result in results:
        assert_same_events(
            result.events, between(demo_events, result.t_us - window_us, result.t_us)
        )
    assert sum(result.events.t_us.size for result in results) == demo_events.t_us.size
    plain = list(eventface.detect(DEMO_RECORDING, settings))
    assert plain == results
    assert {result.events for result in plain} == {None}


def test_a_result_says_what_its_stages_took(demo_results):
    for result in demo_results:
        last_event_us, *seconds = result.timing
        assert result.t_us - 20_000 <= last_event_us < result.t_us
        assert min(seconds) > 0


def test_a_delay_holds_results_back_and_starts_tracks_earlier(thin_events):
    def first_face_us(results):
        return next(result.t_us for result in results if result.faces)

    slow = {"confirming_evidence": 15}
    prompt = Detector(SIZE, Settings(tracker=slow))
    expected = prompt.update(thin_events) + prompt.flush()
    delayed = Detector(SIZE, Settings(tracker=slow, delay_us="100ms"))
    early, rest = delayed.update(thin_events), delayed.flush()
    assert len(early) == len(expected) - 6
    results = early + rest
    assert [result.t_us for result in results] == [result.t_us for result in expected]
    assert first_face_us(expected) - 100_000 <= first_face_us(results) < first_face_us(expected)
    assert [r for r in results if r.t_us >= first_face_us(expected)] == [
        r for r in expected if r.faces
    ]


@pytest.mark.parametrize("realtime", [False, True])
def test_both_branches_put_a_track_on_one_smooth_path(tmp_path, patient, realtime):
    """The frames are 8 px off, as the boxes of two networks can be."""
    shots = scene(lambda s: [sway(s)], 1.6, frame_us=33_333)
    path = recording_with(tmp_path / "a.aedat4", shots, lambda shot: np.roll(shot.image, 8, 0))
    results = sorted(eventface.detect(path, realtime=realtime), key=lambda result: result.t_us)
    rows = {
        branch: np.array([(r.t_us, *f.box) for r in results if r.branch == branch for f in r.faces])
        for branch in ("events", "frames")
    }
    assert {face.track_id for result in results for face in result.faces} == {1}
    frames = rows["frames"][(rows["frames"][:, 0] > 400_000) & (rows["frames"][:, 0] < 1_500_000)]
    assert len(frames) > 15
    for column in range(1, 5):
        between_windows = np.interp(frames[:, 0], rows["events"][:, 0], rows["events"][:, column])
        assert np.abs(frames[:, column] - between_windows).max() < 3


def test_dark_frames_take_nothing_from_the_events(tmp_path):
    shots = list(scene(lambda s: [sway(s)] if s < 1.2 else [], 1.8, frame_us=40_000))
    path = recording_with(tmp_path / "a.aedat4", shots, lambda s: s.image * (s.t_us < 400_000))
    results = list(eventface.detect(path))
    labels = {shot.t_us: shot.faces for shot in shots}
    for result in results:
        if 200_000 < result.t_us < 1_160_000 and result.t_us in labels:
            (face,) = result.faces
            assert (face.track_id, iou(face.box, labels[result.t_us][0, :4]) > 0.6) == (1, True)
    assert not any(result.faces for result in results if result.t_us > 1_500_000)


def test_tracker_settings_come_from_toml(cli, tmp_path):
    (tmp_path / "a.toml").write_text('[tracker]\nbirth_threshold = 20\nlost_us = "2s"\n')
    assert not cli("detect", DEMO_RECORDING, "--config", "a.toml").stdout
    (tmp_path / "a.toml").write_text("[tracker]\nfresh_events = 0\n")
    done = cli("detect", DEMO_RECORDING, "--config", "a.toml", expect=1)
    assert "a.toml: tracker.fresh_events" in done.stderr


def test_help_explains_every_public_name_and_field():
    page = pydoc.render_doc(eventface, renderer=pydoc.plaintext)
    for name in eventface.__all__:
        assert name in eventface.__doc__
        if callable(thing := getattr(eventface, name)):
            assert thing.__doc__.splitlines()[0] in page
        if inspect.isclass(thing):
            members = (m for n, m in vars(thing).items() if n[0] != "_" and inspect.isfunction(m))
            assert all(member.__doc__ for member in members)
            for field, about in thing.model_fields.items() if issubclass(thing, BaseModel) else ():
                assert f"{field}: {about.description}" in page
                assert "Higher: " in about.description or name != "TrackerSettings"
