"""What the simulated camera looks at: a video, or a photo that wanders, fitted to the sensor."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.events import Size
from eventface.datasets.items import Item, labelled_frames
from eventface.formats.labels import transform_faces
from eventface.formats.pictures import BAR_GREY, letterbox, read_photo, scale_to_fit

PHOTO_FRAME_US = 20_000
PHOTO_DURATION_US = 3_000_000
# A photo sways by these shares of the sensor's height, turns by these radians and zooms by this
# logarithm, at frequencies that share no short period.
SWAY = np.array([0.06, 0.03, 0.06, 0.06])
SWAY_HZ = np.array([0.43, 0.61, 0.29, 0.19])


class Shot(NamedTuple):
    t_us: int
    image: np.ndarray  # 8-bit grey, of the sensor's size
    faces: np.ndarray | None  # None where the picture is unlabelled


def open_item(
    item: Item, size: Size, photo_us: int = PHOTO_DURATION_US, damage: DamageLog | None = None
) -> Iterator[Shot]:
    if item.kind == "photo":
        return wander(read_photo(item.path), item.labels.faces.get(None), size, photo_us)
    return fit_video(item, size, damage)


def fit_video(item: Item, size: Size, damage: DamageLog | None = None) -> Iterator[Shot]:
    for t_us, image, faces in labelled_frames(item, damage):
        canvas, matrix = letterbox(image, size)
        yield Shot(t_us, canvas, None if faces is None else transform_faces(faces, matrix))


def wander(
    photo: np.ndarray, faces: np.ndarray | None, size: Size, duration_us: int
) -> Iterator[Shot]:
    fitted, fit = scale_to_fit(photo, size)
    centre = np.array(size) / 2
    for t_us in range(0, duration_us + 1, PHOTO_FRAME_US):
        x, y, turn, zoom = SWAY * np.sin(2 * np.pi * SWAY_HZ * t_us / 1e6)
        sway = cv2.getRotationMatrix2D(centre, np.degrees(turn), np.exp(zoom))
        sway[:, 2] += np.array([x, y]) * size[1]
        placed = sway @ [[1, 0, fit[0, 2]], [0, 1, fit[1, 2]], [0, 0, 1]]
        image = cv2.warpAffine(fitted, placed, size, flags=cv2.INTER_CUBIC, borderValue=BAR_GREY)
        moved = None if faces is None else transform_faces(transform_faces(faces, fit), sway)
        yield Shot(t_us, image, moved)
