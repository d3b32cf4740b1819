"""Rebuild the bundled demo recording, its labels and the README's picture."""

import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import skimage.data

import eventface
from eventface.formats.labels import FACE_VALUES, labels_path_for
from eventface.formats.pictures import BAR_GREY
from eventface.simulation.footage import wander
from eventface.simulation.save import save_recording
from eventface.sinks.drawing import annotate

HERE = Path(__file__).parent
# The head and shoulders in NASA's public-domain portrait of Eileen Collins. YuNet gave the box.
CROP = np.s_[:300, 25:424]
FACE = (178 - 25, 65, 91, 111)
DURATION_US = 1_600_000
PICTURE_TIMES_US = (700_000, 1_500_000)


def main() -> None:
    photo = cv2.cvtColor(skimage.data.astronaut(), cv2.COLOR_RGB2GRAY)[CROP]
    # Fading out the flag and the shuttle keeps the file small.
    y, x = np.indices(photo.shape)
    kept = np.clip((1.2 - np.hypot((x - 200) / 125, (y - 140) / 150)) * 3, 0, 1)
    photo = (photo * kept + BAR_GREY * (1 - kept)).astype(np.uint8)
    faces = np.full((1, FACE_VALUES), np.nan)
    faces[0, :4] = FACE
    sensor = eventface.SensorSettings(threshold=0.5)
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder, "demo.aedat4")
        save_recording(
            wander(photo, faces, sensor.size, DURATION_US),
            recording,
            sensor,
            frames=False,
            small=True,
        )
        shutil.copy(recording, eventface.DEMO_RECORDING)
        shutil.copy(labels_path_for(recording), labels_path_for(eventface.DEMO_RECORDING))
    panels = [
        annotate(result.picture, result.faces, 1, f"{result.t_us / 1e6:.1f} s  simulated")
        for result in eventface.detect(eventface.DEMO_RECORDING, pictures=True)
        if result.t_us in PICTURE_TIMES_US
    ]
    cv2.imwrite(str(HERE.parent / "docs" / "demo.png"), np.hstack(panels)[..., ::-1])


if __name__ == "__main__":
    main()
