"""Turning the events of a camera that is mounted on its side, upside down or behind a mirror."""

import numpy as np

from eventface.events.arrays import Events, Size
from eventface.settings import Settings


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


def orient_picture(image: np.ndarray, settings: Settings) -> np.ndarray:
    if settings.flip:
        image = np.flip(image, int(settings.flip == "horizontal"))
    return np.ascontiguousarray(np.rot90(image, -settings.rotate // 90))
