"""Turning the events of a camera that is mounted on its side, upside down or behind a mirror."""

import numpy as np

from eventface.core.events import Events, Size
from eventface.core.results import Frame
from eventface.core.settings import Settings


def oriented_size(size: Size, settings: Settings) -> Size:
    return size[::-1] if settings.rotate in (90, 270) else size


def orient(events: Events, size: Size, settings: Settings) -> Events:
    """Flip, then rotate clockwise."""
    x, y = events.x, events.y
    if (settings.flip == "horizontal") != (settings.rotate in (180, 270)):
        x = size[0] - 1 - x
    if (settings.flip == "vertical") != (settings.rotate in (90, 180)):
        y = size[1] - 1 - y
    if settings.rotate in (90, 270):
        x, y = y, x
    return Events(events.t_us, x, y, events.on)


def on_sensor(frame: Frame, size: Size) -> Frame:
    """A frame of a region of interest, at its place in a picture of the whole sensor."""
    if frame.corner is None or frame.image.shape[1::-1] == size:
        return frame
    margins = []
    for corner, side, whole in zip(frame.corner[::-1], frame.image.shape, size[::-1], strict=False):
        before = max(min(corner, whole - side), 0)
        margins.append((before, max(whole - side - before, 0)))
    image = np.pad(
        frame.image,
        margins + [(0, 0)] * (frame.image.ndim - 2),
        constant_values=int(frame.image.mean()),
    )
    return frame._replace(image=image, corner=(0, 0))


def orient_picture(image: np.ndarray, settings: Settings) -> np.ndarray:
    if settings.flip:
        image = np.flip(image, int(settings.flip == "horizontal"))
    return np.ascontiguousarray(np.rot90(image, -settings.rotate // 90))
