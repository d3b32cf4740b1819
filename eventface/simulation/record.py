"""Filming footage with the simulated sensor."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from eventface.core.events import Events
from eventface.core.settings import SensorSettings
from eventface.simulation.footage import Shot
from eventface.simulation.sensor import LOG_BRIGHTNESS, Sensor

# Between two frames, pictures are made along the optical flow until none moves more than this.
LARGEST_STEP_PX = 1.0
MOST_STEPS = 12
# Even a still scene is stepped this often, for the photoreceptor's filter and for small packets.
LONGEST_STEP_US = 20_000
_SMALLEST_FLOW_SIDE = 32


def film(shots: Iterable[Shot], settings: SensorSettings) -> Iterator[Events | Shot]:
    """Packets of events, with each shot at its place in time among them."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    remaining = iter(shots)
    previous = next(remaining)
    rng = np.random.default_rng(settings.seed)
    sensor = Sensor(LOG_BRIGHTNESS[previous.image], previous.t_us, settings, rng)
    yield previous
    for shot in remaining:
        if min(shot.image.shape) >= _SMALLEST_FLOW_SIDE:
            motion = flow.calc(previous.image, shot.image, None)
        else:
            motion = np.zeros((*shot.image.shape, 2), np.float32)
        for t_us, scene in _between(previous, shot, motion):
            yield sensor.expose(scene, t_us)
        yield shot
        previous = shot


def _between(first: Shot, second: Shot, motion: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    before, after = cv2.LUT(first.image, LOG_BRIGHTNESS), cv2.LUT(second.image, LOG_BRIGHTNESS)
    duration_us = second.t_us - first.t_us
    fastest = np.quantile(np.abs(motion[::4, ::4]), 0.99)
    steps = min(math.ceil(fastest / LARGEST_STEP_PX), MOST_STEPS)
    follows_flow = steps > 1
    steps = min(max(steps, math.ceil(duration_us / LONGEST_STEP_US)), duration_us)
    for step in range(1, steps):
        share, start, end = step / steps, before, after
        if follows_flow:
            start, end = _pull(before, motion * -share), _pull(after, motion * (1 - share))
        yield first.t_us + duration_us * step // steps, start + (end - start) * share
    yield second.t_us, after


def _pull(image: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    method = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, offsets, None, method, borderMode=cv2.BORDER_REPLICATE)
