"""Labelled surfaces to learn from, made by the same front end that detection uses."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from eventface.compute.jit import kernel
from eventface.core.settings import SensorSettings
from eventface.events.counts import TILE
from eventface.events.decay import CLIP, PLANES, UNSIGNED, FadingSurface, still
from eventface.events.patches import FACE_SHARE, mirror, patches
from eventface.events.regions import tile_span
from eventface.events.surface import Surface
from eventface.formats.labels import is_ignored
from eventface.simulation.sensor import Sensor
from eventface.training.scenes import Scene
from eventface.training.sprites import log_uniform

SNAPSHOTS_PER_SCENE = 2
# A face larger than this is stored at half size: no filter sees more detail than that leaves.
LARGEST_STORED_FACE = 76
# But some stay whole, to teach that an eye or a mouth is not a small face.
WHOLE_SHARE = 0.3
# With fewer events than this on it, or this much of it off the sensor, a face is not asked for.
FEWEST_FACE_EVENTS = 12
LEAST_VISIBLE = 0.55
# With less than this on the sensor, it has left.
GONE = 0.25

# One byte a value, on a square-root scale that keeps the faint ones.
_LEVELS = np.arange(256, dtype=np.uint8).view(np.int8) / np.float32(127)
_DECODED = _LEVELS * np.abs(_LEVELS) * np.float32(CLIP)


def sort_faces(faces: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes that lie well within a picture of this shape, and those cut off or ignored."""
    boxes = faces[:, :4]
    low = np.maximum(boxes[:, :2], 0)
    high = np.maximum(np.minimum(boxes[:, :2] + boxes[:, 2:], shape[1::-1]), low)
    visible = (high - low).prod(1) / boxes[:, 2:].prod(1)
    is_clear = (visible >= LEAST_VISIBLE) & ~is_ignored(faces)
    return boxes[is_clear], boxes[~is_clear & (visible >= GONE)]


@dataclass(frozen=True)
class Snapshot:
    packed: np.ndarray
    faces: np.ndarray
    """[face, (x, y, w, h)]"""
    unclear: np.ndarray
    """Boxes that count neither as faces nor as background."""

    @classmethod
    def of(cls, planes: np.ndarray, labels: np.ndarray, *, shrink: bool = True) -> Self:
        faces, unclear = sort_faces(labels, planes.shape)
        corners = np.hstack([faces[:, :2], faces[:, :2] + faces[:, 2:]]).clip(0).astype(int)
        events = np.array([planes[y0:y1, x0:x1, UNSIGNED].sum() for x0, y0, x1, y1 in corners])
        seen = events >= FEWEST_FACE_EVENTS
        faces, unclear = faces[seen], np.vstack([unclear, faces[~seen]])
        if shrink and len(labels) and labels[:, 3].min() > LARGEST_STORED_FACE:
            whole = np.pad(
                planes, [*((0, -side % (2 * TILE)) for side in planes.shape[:2]), (0, 0)]
            )
            planes = cv2.resize(whole, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            faces, unclear = faces / 2, unclear / 2
        packed = np.rint(np.copysign(np.sqrt(np.abs(planes) / CLIP), planes) * 127).astype(np.int8)
        return cls(packed.view(np.uint8), faces, unclear)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.packed.shape

    def fading(self) -> FadingSurface:
        return still(cv2.LUT(self.packed, _DECODED))

    def patch(self, candidate: np.ndarray, side: int, mirrored: bool) -> np.ndarray:
        return _patch(self.packed, _DECODED, candidate, side, mirrored)


@kernel
def _patch(
    packed: np.ndarray, decoded: np.ndarray, candidate: np.ndarray, side: int, mirrored: bool
) -> np.ndarray:
    """Decodes only the tiles that the patch covers."""
    x, y, size = candidate
    reach = size / FACE_SHARE * (1 / 2 + 2 / side)
    top, bottom = tile_span(y - reach, y + reach, packed.shape[0] // TILE)
    left, right = tile_span(x - reach, x + reach, packed.shape[1] // TILE)
    if top == bottom or left == right:
        return np.zeros((side, side, PLANES), np.float32)
    planes = np.empty(((bottom - top) * TILE, (right - left) * TILE, PLANES), np.float32)
    for row in range(len(planes)):
        source, target = packed[top * TILE + row, left * TILE :].ravel(), planes[row].reshape(-1)
        for i in range(target.size):
            target[i] = decoded[source[i]]
    within = np.array([[x - left * TILE, y - top * TILE, size]])
    images = patches(still(planes), within, side, FACE_SHARE)
    if mirrored:
        mirror(images)
    return images[0]


def random_sensor(rng: np.random.Generator) -> SensorSettings:
    """Wider than any one camera, so that real ones fall inside."""
    return SensorSettings(
        threshold=log_uniform(rng, 0.12, 0.55),
        off_ratio=log_uniform(rng, 0.75, 1.33),
        mismatch=rng.uniform(0.04, 0.3),
        bandwidth_hz=log_uniform(rng, 25, 1000),
        refractory_us=int(log_uniform(rng, 50, 5000)),
        leak_hz=log_uniform(rng, 0.01, 0.4),
        shot_noise_hz=log_uniform(rng, 0.02, 8 if rng.random() < 0.4 else 0.5),
        hot_pixel_share=log_uniform(rng, 2e-5, 2e-3),
        flicker=rng.uniform(0.03, 0.3) if rng.random() < 0.04 else 0,
        flicker_hz=int(rng.choice([100, 120])),
    )


def film(scene: Scene, settings: SensorSettings, rng: np.random.Generator) -> list[Snapshot]:
    steps = len(scene.faces)
    step_us = 20_000 if settings.flicker else scene.step_us
    # One early look, as a face should be found from its first events, and later ones.
    early = int(log_uniform(rng, 1, steps))
    looks = {early, *range(steps - 1, early + 2, -4)[: SNAPSHOTS_PER_SCENE - 1]}
    first = scene.render(0)
    sensor, surface = Sensor(first, 0, settings, rng), Surface(first.shape[::-1], step_us)
    snapshots = []
    for step in range(1, max(looks) + 1):
        for _ in surface.feed(sensor.expose(scene.render(step), step * step_us)):
            pass
        for _ in surface.advance(step * step_us):
            if step in looks and (faces := scene.faces[step]) is not None:
                snapshots.append(
                    Snapshot.of(surface.planes, faces, shrink=rng.random() > WHOLE_SHARE)
                )
    return snapshots
