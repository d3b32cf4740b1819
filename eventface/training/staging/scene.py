"""A scene: a backdrop with sprites in front of it, step by step, and the faces that show."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eventface.core.settings import Settings
from eventface.formats.labels import FACE_VALUES, IGNORE, transform_faces
from eventface.training.staging.sprites import Sprite, log_uniform

SIDE = 128
"""Of an example. A scene with large faces is staged larger, and shrunk to this."""
# The sensor interpolates linearly between steps, which holds only for short moves.
PIXELS_PER_STEP = 2.5
FEWEST_STEPS, MOST_STEPS = 7, 30
# A face that is more hidden than the first share is ignored, and beyond the second it is gone.
MOST_HIDDEN, WHOLLY_HIDDEN = 0.55, 0.9
_ON_FACE = np.stack(np.meshgrid(*[np.linspace(0.15, 0.85, 5)] * 2), -1).reshape(-1, 2)


class Pace(NamedTuple):
    steps: int
    window_us: int
    steps_per_window: int = 1
    travel: float = 0.0
    """The pixels that things move in all."""


@dataclass
class Scene:
    side: int
    pace: Pace
    backdrop: Callable[[int], np.ndarray]
    backdrop_faces: Callable[[int], np.ndarray | None]
    sprites: list[Sprite] = field(default_factory=list)
    """From the back to the front."""
    shimmer: Callable[[np.ndarray], np.ndarray] | None = None
    """What only an event camera sees."""

    def render(self, step: int) -> np.ndarray:
        canvas = self.backdrop(step)
        for sprite in self.sprites:
            sprite.draw(canvas, step)
        return canvas

    def faces(self, step: int) -> np.ndarray | None:
        """None where the backdrop is unlabelled."""
        if (faces := self.backdrop_faces(step)) is None:
            return None
        hidden = np.zeros((len(faces), len(_ON_FACE)), bool)
        for sprite in self.sprites:
            hidden |= sprite.covers(faces[:, None, :2] + faces[:, None, 2:4] * _ON_FACE, step)
            if sprite.boxes is not None and (opacity := sprite.opacity_at(step)) > 0:
                face = np.full((1, FACE_VALUES), np.nan)
                face[0, :4], face[0, IGNORE] = sprite.boxes[step], opacity < 1
                faces = np.vstack([faces, transform_faces(face, sprite.maps[step])])
                hidden = np.pad(hidden, ((0, 1), (0, 0)))
        faces[hidden.mean(1) > MOST_HIDDEN, IGNORE] = 1
        return faces[hidden.mean(1) < WHOLLY_HIDDEN]


def side_for(size: float) -> int:
    """Of a scene with room round a face of this height."""
    return max(int(np.ceil(size * 2.2 / (SIDE // 2))) * (SIDE // 2), SIDE)


def draw_pace(size: float, rng: np.random.Generator) -> Pace:
    """From a head that barely stirs to one that moves its own width in 60 ms."""
    travel = min(log_uniform(rng, 0.012, 2.2) * size, 1.3 * PIXELS_PER_STEP * MOST_STEPS)
    steps = int(np.clip(travel / PIXELS_PER_STEP + rng.integers(8), FEWEST_STEPS, MOST_STEPS))
    if travel > steps and rng.random() < 0.7:
        hurry = int(rng.integers(1, 5)) if travel > 2 * steps else 1
        return Pace(steps, Settings().window_us, hurry, travel)
    return Pace(steps, int(log_uniform(rng, 15e3, 15e4)), 1, travel)


def draw_position(size: float, side: int, rng: np.random.Generator) -> np.ndarray:
    """Mostly well inside the canvas, sometimes cut by its edge."""
    margin = size * (0.1 if rng.random() < 0.12 else 0.9)
    return side / 2 + rng.uniform(-1, 1, 2) * max(side / 2 - margin, 0)


def draw_roll(rng: np.random.Generator) -> float:
    return rng.normal(0, 0.14) if rng.random() < 0.78 else rng.uniform(-1.0, 1.0)


def draw_stretch(rng: np.random.Generator) -> float:
    """A negative one mirrors."""
    return rng.choice([-1, 1]) * log_uniform(rng, 0.9, 1.12)
