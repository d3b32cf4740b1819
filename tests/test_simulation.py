import cv2
import dv_processing as dv
import numpy as np
import pytest
from helpers import assert_same_events, astronaut, scene, sway, write_labelled_video

import eventface
from eventface import SensorSettings
from eventface.core.events import join
from eventface.formats.labels import read_labels
from eventface.simulation.footage import Shot
from eventface.simulation.record import film
from eventface.simulation.sensor import Sensor
from eventface.sources import open_source

IDEAL = {
    "mismatch": 0,
    "bandwidth_hz": 1e9,
    "refractory_us": 1,
    "leak_hz": 0,
    "shot_noise_hz": 0,
    "hot_pixel_share": 0,
}
SHAPE = (50, 80)


def expose(levels, step_us=10_000, **settings):
    """The events of a uniform scene that passes through these log brightnesses."""
    first = np.full(SHAPE, levels[0])
    sensor = Sensor(first, 0, SensorSettings(**IDEAL | settings), np.random.default_rng(1))
    steps = enumerate(levels[1:], 1)
    return join(sensor.expose(np.full(SHAPE, level), i * step_us) for i, level in steps)


def per_pixel(events):
    return np.bincount(events.y * SHAPE[1] + events.x, minlength=SHAPE[0] * SHAPE[1])


@pytest.mark.parametrize("sign", [1, -1])
def test_an_ideal_pixel_fires_once_per_threshold_at_even_times(sign):
    events = expose(-2 + sign * np.linspace(0, 2, 6), threshold=0.2)
    assert set(per_pixel(events)) <= {8, 9, 10}
    assert (events.on == (sign > 0)).all()
    assert (np.diff(events.t_us) >= 0).all()
    np.testing.assert_allclose(
        np.diff(events.t_us[(events.x == 3) & (events.y == 4)]), 5000, atol=3
    )


def test_mismatch_spreads_the_counts():
    counts = per_pixel(expose(np.linspace(-4, 0, 9), threshold=0.05, mismatch=0.15))
    assert counts.std() / counts.mean() == pytest.approx(0.15, rel=0.15)


def test_refractory_time_limits_the_rate():
    events = expose(np.linspace(-4, 0, 4), threshold=0.05, refractory_us=4000)
    times = events.t_us[(events.x == 0) & (events.y == 0)]
    assert len(times) > 3
    assert np.diff(times).min() >= 4000


def test_bandwidth_delays_events_and_more_so_in_the_dark():
    def delay_us(level, bandwidth_hz):
        return expose([level] + [level + 1] * 100, 2000, bandwidth_hz=bandwidth_hz).t_us.mean()

    assert delay_us(-1, 1e9) < 2000 < delay_us(-1, 20) < delay_us(-4.5, 20) / 2


def test_a_still_scene_gives_noise_at_the_stated_rates():
    still, pixel_seconds = [-1.0] * 101, SHAPE[0] * SHAPE[1] * 10
    assert not expose(still, 100_000).t_us.size
    leak = expose(still, 100_000, leak_hz=2.0)
    assert leak.on.all()
    assert leak.t_us.size / pixel_seconds == pytest.approx(2.0, rel=0.05)
    shot = expose(still, 100_000, shot_noise_hz=0.5)
    assert shot.t_us.size / pixel_seconds == pytest.approx(0.5, rel=0.05)
    assert shot.on.mean() == pytest.approx(0.5, abs=0.02)
    hot = per_pixel(expose(still, 100_000, hot_pixel_share=0.01))
    assert 20 < np.count_nonzero(hot) < 60
    assert hot[hot > 0].min() > 60


def test_flicker_has_the_lamps_period():
    events = expose([-1.0] * 21, flicker=0.4)
    on_per_ms = np.bincount(events.t_us[events.on] // 1000, minlength=200)
    assert np.abs(np.fft.rfft(on_per_ms))[1:].argmax() + 1 == 20


def test_motion_between_frames_is_followed_not_cross_faded():
    texture = cv2.GaussianBlur(astronaut()[:128, 100:300], (0, 0), 1.5)
    texture[:, 60:63] = 0
    shots = [Shot(i * 40_000, np.roll(texture, 8 * i, 1), None) for i in range(2)]
    events = join(p for p in film(shots, SensorSettings(**IDEAL)) if not isinstance(p, Shot))
    early, late = (
        np.bincount(events.x[~events.on & (abs(events.t_us - t_us) < 5000)]).argmax()
        for t_us in (8_000, 32_000)
    )
    assert 3 <= late - early <= 6


def test_a_video_becomes_a_file_that_dv_processing_opens(tmp_path):
    shots = list(scene(lambda s: [sway(s, 200, 100)], 0.4, (400, 200), 40_000))
    video = write_labelled_video(tmp_path / "clip.mp4", shots)
    labels_before = video.with_suffix(".csv").read_text()
    count = eventface.simulate(video, tmp_path / "clip.aedat4", SensorSettings(size="200x200"))

    recording = dv.io.MonoCameraRecording(str(tmp_path / "clip.aedat4"))
    assert recording.getEventResolution() == (200, 200)
    assert sum(len(batch) for batch in iter(recording.getNextEventBatch, None)) == count > 5000
    assert [f.timestamp for f in iter(recording.getNextFrame, None)] == [s.t_us for s in shots]
    box = read_labels(tmp_path / "clip.labels.csv").faces[200_000][0, :4]
    np.testing.assert_allclose(box, shots[5].faces[0, :4] / 2 + (0, 50, 0, 0), atol=0.06)
    assert video.with_suffix(".csv").read_text() == labels_before


def test_a_photo_gives_the_same_events_for_the_same_seed(tmp_path):
    cv2.imwrite(str(tmp_path / "photo.png"), astronaut())

    def events(name, seed):
        output = tmp_path / f"{name}.aedat4"
        eventface.simulate(
            tmp_path / "photo.png", output, SensorSettings(seed=seed), photo_us=60_000
        )
        return join(open_source(output).packets())

    assert_same_events(events("a", 1), events("b", 1))
    assert events("c", 1).t_us.size != events("d", 2).t_us.size


@pytest.mark.parametrize("name", ["bad.mp4", "bad.png"])
def test_an_unreadable_input_leaves_no_output(tmp_path, name):
    (tmp_path / name).write_text("no picture")
    with pytest.raises(eventface.EventfaceError, match=f"{name}: not a"):
        eventface.simulate(tmp_path / name, tmp_path / "out.aedat4")
    assert [path.name for path in tmp_path.iterdir()] == [name]
