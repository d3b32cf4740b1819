"""People as sprites: how they look, where they stand and how they move."""

from typing import NamedTuple

import numpy as np

from eventface.training.staging import distractors, sprites
from eventface.training.staging.grafts import draw_portrait
from eventface.training.staging.heads import FRONTAL_TURN, Puppet, make_puppet
from eventface.training.staging.library import PORTRAIT_FACE, Library, Portrait
from eventface.training.staging.lighting import cast_shadows
from eventface.training.staging.scene import Pace, draw_stretch
from eventface.training.staging.sprites import Sprite, placements, tone_curve, trajectories

HARD_LIGHT_SHARE = 0.25


class Looks(NamedTuple):
    """What stays the same from one scene of a person to the next."""

    portrait: Portrait
    stretch: float
    tones: np.ndarray


class Placing(NamedTuple):
    """Of a face at a scene's end."""

    centre: np.ndarray
    size: float
    roll: float


def draw_looks(library: Library, rng: np.random.Generator) -> Looks:
    return Looks(draw_portrait(library, rng), draw_stretch(rng), tone_curve(rng))


def stranger(
    library: Library,
    placing: Placing,
    pace: Pace,
    rng: np.random.Generator,
    *,
    cut_out: bool = True,
    from_behind: bool = False,
) -> Sprite:
    """Anyone, in any clothes. One who is not `cut_out` brings the backdrop of their photo."""
    looks = draw_looks(library, rng)
    cut_out |= not looks.portrait.alone
    puppet = make_puppet(looks.portrait, rng, cut_out=cut_out, from_behind=from_behind)
    if cut_out and rng.random() < 0.6:
        distractors.clothe(puppet, library, rng)
    if rng.random() < 0.18:
        distractors.dress(puppet, looks.portrait.turn, library, rng)
    if rng.random() < HARD_LIGHT_SHARE:
        cast_shadows(puppet.sprite, rng)
    if abs(turn := looks.portrait.turn) > FRONTAL_TURN and rng.random() < 0.4:
        # Seen from the side, a head that looks down is one that has rolled.
        placing = placing._replace(roll=np.sign(turn * looks.stretch) * rng.normal(0.4, 0.3))
    sprite = animate(puppet, looks, placing, pace, rng)
    if from_behind:
        sprite.boxes = None
    return sprite


def animate(
    puppet: Puppet, looks: Looks, placing: Placing, pace: Pace, rng: np.random.Generator
) -> Sprite:
    (centre, size, roll), (steps, _, _, travel) = placing, pace
    scale, anchor = size / PORTRAIT_FACE, puppet.box[:2] + puppet.box[2:] / 2
    gestures = _gestures(steps, travel / scale, rng)
    # A portrait with its own background moves as a whole only when the camera does.
    carried = rng.random() < (0.75 if puppet.is_cut_out else 0.4) or travel > 16 * scale
    motion = trajectories(rng, steps, 4) * travel * carried * (1, 0.6, 0.15 / size, 0.2 / size)
    position, opacity = centre + motion[:, :2], np.ones(steps)
    if puppet.is_cut_out and rng.random() < 0.1:
        _enter_or_leave(position, opacity, size, rng)
    zoom = scale * np.exp(motion[:, 2])
    maps = placements(anchor, position, zoom, roll + motion[:, 3], looks.stretch)

    boxes = np.tile(puppet.box, (steps, 1))
    boxes[:, :2] += gestures[:, [sprites.HEAD_X, sprites.HEAD_Y]]
    boxes[:, :2] += gestures[:, [sprites.SWAY_X, sprites.SWAY_Y]]
    boxes[:, :2] += gestures[:, [sprites.YAW, sprites.PITCH]] * puppet.face_depth * 0.6
    boxes[:, 0] += gestures[:, sprites.HEAD_ROLL] * (puppet.sprite.shape[0] / 2 - anchor[1])
    sprite = Sprite(puppet.sprite, maps, gestures, opacity, boxes)
    sprite.develop(looks.tones, sprites.random_blur(rng, PORTRAIT_FACE))
    return sprite


def _gestures(steps: int, travel: float, rng: np.random.Generator) -> np.ndarray:
    """Each kind of movement takes a random share, so that some heads only nod or only talk."""
    gestures = trajectories(rng, steps, sprites.GESTURES) * rng.random(sprites.GESTURES) ** 1.5
    gestures *= np.array([0.5, 0.3, 7, 5, 0.25, 8, 4, 0, 0]) * min(travel / 8, 1)
    if rng.random() < 0.4:
        gestures[:, sprites.MOUTH] = np.abs(trajectories(rng, steps, 1)[:, 0]) * rng.uniform(0, 10)
    if rng.random() < 0.3:
        gestures[rng.integers(steps) :, sprites.BLINK][: rng.integers(1, 4)] = rng.uniform(0.5, 1)
    return gestures


def _enter_or_leave(
    position: np.ndarray, opacity: np.ndarray, size: float, rng: np.random.Generator
) -> None:
    """A face that has gone leaves its negative in the surface, which must not pass for a face."""
    steps = len(opacity)
    progress = np.maximum(np.arange(steps) - rng.integers(steps // 2 + 1), 0)
    if rng.random() < 0.3:
        progress = progress[::-1]
    if rng.random() < 0.5:
        opacity[:] = np.clip(1 - progress / rng.integers(1, 4), 0, 1)
    else:
        heading = rng.choice([0, np.pi]) + rng.normal(0, 0.5)
        position += (
            np.outer(progress, [np.cos(heading), np.sin(heading)]) * size * rng.uniform(0.05, 0.2)
        )
