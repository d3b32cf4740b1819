"""Examples of the surface, made by the same front end that detection uses."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from eventface.core.settings import SensorSettings
from eventface.events.decay import CLIP, UNSIGNED, FadingSurface, still
from eventface.events.surface import Surface
from eventface.formats.labels import IGNORE
from eventface.simulation.sensor import Sensor
from eventface.training.examples import Example, shrunk
from eventface.training.staging.library import Library
from eventface.training.staging.scene import SIDE, Scene
from eventface.training.staging.scenes import stage_scene
from eventface.training.staging.sprites import log_uniform

# A face is not asked for with fewer events on it, or if its own motion explains less of them.
FEWEST_FACE_EVENTS, LEAST_SIGNAL = 12, 0.3
MOST_SNAPSHOTS = 3
"""Of one scene."""
# Some large scenes are cropped, not shrunk, to teach that an eye or a mouth is not a small face.
CROPPED_SHARE = 0.15


class Moment(NamedTuple):
    """The end of a window. Its arrays change with the next."""

    step: int
    surface: Surface
    signal: np.ndarray
    """About how many events each pixel would have given so far without noise."""


def snapshot(planes: np.ndarray, labels: np.ndarray, signal: np.ndarray | None = None) -> Example:
    """Its bytes are signed and on a square-root scale, which keeps the faint values."""
    labels = labels.copy()
    for face in labels:
        left, top, right, bottom = np.r_[face[:2], face[:2] + face[2:4]].clip(0).astype(int)
        events = planes[top:bottom, left:right, UNSIGNED].sum()
        explained = events if signal is None else signal[top:bottom, left:right].sum()
        if min(events, explained) < FEWEST_FACE_EVENTS or explained < LEAST_SIGNAL * events:
            face[IGNORE] = 1
    small, *boxes = shrunk(planes, labels)
    packed = np.rint(np.copysign(np.sqrt(np.abs(small) / CLIP), small) * 127).astype(np.int8)
    return Example(packed.view(np.uint8), *boxes)


def unpacked(signed_bytes: Any, gain: Any = 1.0) -> Any:
    """The surface's values, from bytes that have been made floats. It works on tensors too."""
    return signed_bytes * abs(signed_bytes) * (gain * CLIP / 127**2)


_DECODED = unpacked(np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32))


def surface_of(example: Example) -> FadingSurface:
    return still(cv2.LUT(example.image, _DECODED))


def random_sensor(rng: np.random.Generator) -> SensorSettings:
    """Wider than any one camera, so that real ones fall inside."""
    lopsided = 4.0 if rng.random() < 0.25 else 1.33
    off_ratio = log_uniform(rng, 1 / lopsided, lopsided**0.5)
    return SensorSettings(
        threshold=log_uniform(rng, 0.12, 0.5) / off_ratio**0.5,
        off_ratio=off_ratio,
        mismatch=rng.uniform(0.04, 0.3),
        bandwidth_hz=log_uniform(rng, 25, 1000),
        refractory_us=int(log_uniform(rng, 50, 5000)),
        leak_hz=log_uniform(rng, 0.01, 0.4),
        shot_noise_hz=log_uniform(rng, 0.02, 12 if rng.random() < 0.4 else 0.5),
        hot_pixel_share=log_uniform(rng, 2e-5, 2e-3),
        flicker=rng.uniform(0.03, 0.3) if rng.random() < 0.03 else 0,
        flicker_hz=int(rng.choice([100, 120])),
    )


def moments(scene: Scene, settings: SensorSettings, rng: np.random.Generator) -> Iterator[Moment]:
    steps, window_us, per_window, _ = scene.pace
    window_us, shimmer = 20_000 if settings.flicker else window_us, scene.shimmer or np.asarray
    first, surface = scene.render(0), Surface((scene.side,) * 2, window_us)
    sensor, signal = Sensor(shimmer(first), 0, settings, rng), np.zeros_like(first)
    for step in range(1, steps):
        t_us, canvas = step * window_us // per_window, scene.render(step)
        np.maximum(signal, cv2.absdiff(canvas, first) / settings.threshold, out=signal)
        for _ in surface.feed(sensor.expose(shimmer(canvas), t_us)):
            pass
        for _ in surface.advance(t_us):
            yield Moment(step, surface, signal)


def draw_steps(scene: Scene, rng: np.random.Generator) -> set[int]:
    """An early one, as a face should be found from its first events, and later ones."""
    steps, _, per_window, _ = scene.pace
    last = (steps - 1) // per_window
    early = int(log_uniform(rng, 1, last + 1))
    later = range(last, early + 1, -max(last // 3, 3))[: MOST_SNAPSHOTS - 1]
    return {window * per_window for window in (early, *later)}


def film(scene: Scene, settings: SensorSettings, rng: np.random.Generator) -> list[Example]:
    chosen, snapshots = draw_steps(scene, rng), []
    for step, surface, signal in moments(scene, settings, rng):
        if step in chosen and (faces := scene.faces(step)) is not None:
            corner = (scene.side - SIDE) // 2 if rng.random() < CROPPED_SHARE else 0
            inner = (slice(corner, scene.side - corner),) * 2
            faces[:, :2] -= corner
            snapshots.append(snapshot(surface.planes[inner], faces, signal[inner]))
    return snapshots


def filmed_scene(library: Library, rng: np.random.Generator) -> list[Example]:
    return film(stage_scene(library, rng), random_sensor(rng), rng)
