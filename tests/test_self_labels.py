"""`eventface label`."""

import cv2
import numpy as np
import pytest
from helpers import scene, sway

import eventface
from eventface import EventfaceError, SensorSettings, Settings
from eventface.compute.boxes import iou
from eventface.formats.labels import is_ignored, labels_path_for, read_labels
from eventface.simulation.save import save_recording


def unlabelled(path, shots, **options):
    save_recording(shots, path, SensorSettings(), **options)
    labels_path_for(path).unlink(missing_ok=True)
    return path


def test_frames_label_the_events_while_they_show_a_face(cli, tmp_path):
    shots = list(scene(lambda s: [sway(s)] * (s < 1.19), 1.6, frame_us=40_000))
    path = unlabelled(tmp_path / "a.aedat4", shots)
    assert "30 frames, model-labelled" in cli("label", path).stderr
    labels = read_labels(labels_path_for(path)).faces
    assert list(labels) == [shot.t_us for shot in shots[:30]]
    for shot in shots[:30]:
        (face,) = labels[shot.t_us][~is_ignored(labels[shot.t_us])]
        assert iou(face[:4], shot.faces[0, :4]) > 0.7
    sheet = cv2.imread(str(tmp_path / "a.labels.png"))
    assert sheet.shape == (4 * 260, 4 * 346, 3)
    assert np.ptp(sheet[:260, :346], axis=2).max() > 100  # A coloured box on a grey frame.
    assert eventface.evaluate(tmp_path).figures.recall > 0.8
    assert "a.labels.csv: exists already" in cli("label", path, expect=1).stderr


@pytest.mark.parametrize(
    ("heads", "frames", "settings", "cause"),
    [
        (1, False, Settings(), "a.aedat4: it holds no frames"),
        (0, True, Settings(), "a.aedat4: no face was found"),
        (1, True, Settings(rotate=90), "no flip, turn"),
    ],
)
def test_what_cannot_be_labelled_leaves_no_file(tmp_path, heads, frames, settings, cause):
    path = unlabelled(tmp_path / "a.aedat4", scene(lambda s: [sway(s)] * heads, 0.2), frames=frames)
    with pytest.raises(EventfaceError, match=cause):
        eventface.label(path, settings)
    assert list(tmp_path.iterdir()) == [path]
