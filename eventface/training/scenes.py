"""Short random scenes, staged from the library, for the simulated sensor to film."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from eventface.events.counts import TILE
from eventface.formats.labels import FACE_VALUES, no_faces, transform_faces
from eventface.training import distractors, sprites
from eventface.training.heads import Puppet, make_puppet
from eventface.training.library import PORTRAIT_FACE, Clip, Library, Portrait
from eventface.training.sprites import Sprite, log_uniform, placements, tone_curve, trajectories

# Shares of the scenes: portraits, clips of faces, face-free clips, and face-free stages.
MIX = np.array([0.47, 0.2, 0.02, 0.31])
SMALLEST_FACE, USUAL_LARGEST_FACE, LARGEST_FACE = 24, 100, 200
# The sensor interpolates linearly between steps, which holds only for short moves.
PIXELS_PER_STEP = 2.0
FEWEST_STEPS, MOST_STEPS = 7, 26
UPRIGHT_ROLL = 0.12


class Looks(NamedTuple):
    """What stays the same from one scene of a person to the next."""

    portrait: Portrait
    stretch: float
    tones: np.ndarray


class _Placing(NamedTuple):
    """Of a face at a scene's end."""

    centre: np.ndarray
    size: float
    roll: float


@dataclass
class Scene:
    step_us: int
    backdrop: Callable[[int], np.ndarray]
    faces: list[np.ndarray | None]
    """For each step; None where it is unclear whether a face shows."""
    sprites: list[Sprite] = field(default_factory=list)
    shimmer: Callable[[np.ndarray], np.ndarray] | None = None

    def render(self, step: int) -> np.ndarray:
        canvas = self.backdrop(step)
        for sprite in self.sprites:
            sprite.draw(canvas, step)
        return self.shimmer(canvas) if self.shimmer else canvas


def stage_scene(library: Library, rng: np.random.Generator) -> Scene:
    odds = MIX * np.sign(
        [len(library.portraits), len(library.face_clips), len(library.empty_clips), 1]
    )
    kind = rng.choice(len(MIX), p=odds / odds.sum())
    size = log_uniform(
        rng, SMALLEST_FACE, LARGEST_FACE if rng.random() < 0.2 else USUAL_LARGEST_FACE
    )
    side = int(np.clip(size * rng.uniform(1.9, 2.8), 80, 256)) // TILE * TILE
    if kind == 0:
        scene = _portrait_scene(library, size, side, rng)
    elif kind == 3:
        side = int(rng.integers(12, 22)) * TILE
        scene = _empty_stage(library, side, _travel(size, rng), rng, pan=rng.random() < 0.55)
        for _ in range(rng.integers(1, 4)):
            _add_distractor(scene, library, log_uniform(rng, 25, 220), side, rng)
    else:
        clip = (library.face_clips if kind == 1 else library.empty_clips).draw(rng)
        scene = _clip_scene(clip, size, side, rng)
    if rng.random() < 0.25:
        _add_distractor(scene, library, size * rng.uniform(0.7, 2.2), side, rng, aside=True)
    if rng.random() < 0.3:
        scene.shimmer = _shimmer(side, rng)
    return scene


def stage_person(library: Library, looks: Looks, size: float, rng: np.random.Generator) -> Scene:
    """Upright, in a pose and a motion of this scene's own, and at times partly out of view."""
    puppet, side = make_puppet(looks.portrait, rng, cut_out=True), round(size * 2.2 / TILE) * TILE
    centre, roll, chance = np.full(2, side / 2), rng.normal(0, UPRIGHT_ROLL), rng.random()
    if chance < 0.3:
        centre[0] += rng.choice([-1, 1]) * (side / 2 - size * rng.uniform(0.05, 0.45))
    scene = _puppet_scene(library, puppet, looks, _Placing(centre, size, roll), side, rng)
    if chance > 0.75:
        _add_distractor(scene, library, size * rng.uniform(0.8, 1.6), side, rng, aside=True)
    return scene


def _shimmer(side: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """Patchy unrest, as of leaves, screens and noisy shadows: clouds of events with no shape."""
    patches = rng.normal(-0.3, 1, (rng.integers(3, 14),) * 2).astype(np.float32)
    where = cv2.resize(patches, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    grain = int(side / log_uniform(rng, 1, 4))
    strength, on_edges = log_uniform(rng, 0.01, 0.12), rng.random() < 0.5

    def add(canvas: np.ndarray) -> np.ndarray:
        noise = cv2.resize(rng.standard_normal((grain, grain), np.float32), (side, side))
        weight = 6 * np.abs(canvas - cv2.blur(canvas, (5, 5))) if on_edges else where
        return canvas + noise * weight * strength

    return add


def _travel(size: float, rng: np.random.Generator) -> float:
    """Pixels moved during a scene: from a head that barely stirs to one that hurries past."""
    return min(log_uniform(rng, 0.012, 1.0) * size, PIXELS_PER_STEP * MOST_STEPS)


def _empty_stage(
    library: Library, side: int, travel: float, rng: np.random.Generator, *, pan: bool
) -> Scene:
    steps = int(np.clip(travel / PIXELS_PER_STEP + rng.integers(8), FEWEST_STEPS, MOST_STEPS))
    step_us = 20_000 if travel > steps and rng.random() < 0.7 else int(log_uniform(rng, 15e3, 15e4))
    wide = side * 3 // 2
    grey = (
        distractors.texture(library, wide, rng)
        if pan or rng.random() < 0.55
        else distractors.plain(wide, rng)
    )
    picture = cv2.LUT(cv2.GaussianBlur(grey, (0, 0), log_uniform(rng, 0.6, 1.5)), tone_curve(rng))
    motion = trajectories(rng, steps, 4) * travel * pan * rng.uniform(0.3, 1.2)
    zoom, roll = np.exp(motion[:, 2] * 0.3 / side), motion[:, 3] * 0.3 / side
    maps = placements(np.full(2, wide / 2), side / 2 + motion[:, :2], 0.85 * zoom, roll, 1)

    def backdrop(step: int) -> np.ndarray:
        return cv2.warpAffine(picture, maps[step], (side, side), borderMode=cv2.BORDER_REFLECT)

    return Scene(step_us, backdrop, [no_faces()] * steps)


def _roll(rng: np.random.Generator) -> float:
    return rng.normal(0, UPRIGHT_ROLL) if rng.random() < 0.7 else rng.uniform(-1.0, 1.0)


def _position(size: float, side: int, rng: np.random.Generator) -> np.ndarray:
    """Mostly well inside the canvas, sometimes cut by its edge."""
    margin = size * (0.1 if rng.random() < 0.12 else 0.7)
    return side / 2 + rng.uniform(-1, 1, 2) * max(side / 2 - margin, 0)


def draw_looks(library: Library, rng: np.random.Generator) -> Looks:
    stretch = rng.choice([-1, 1]) * log_uniform(rng, 0.9, 1.12)
    return Looks(library.portraits.draw(rng), stretch, tone_curve(rng))


def _portrait_scene(library: Library, size: float, side: int, rng: np.random.Generator) -> Scene:
    looks = draw_looks(library, rng)
    cut_out = not looks.portrait.alone or rng.random() < 0.55
    puppet = make_puppet(looks.portrait, rng, cut_out=cut_out)
    if rng.random() < 0.22:
        distractors.dress(puppet, library, rng)
    placing = _Placing(_position(size, side, rng), size, _roll(rng))
    return _puppet_scene(library, puppet, looks, placing, side, rng)


def _puppet_scene(
    library: Library,
    puppet: Puppet,
    looks: Looks,
    placing: _Placing,
    side: int,
    rng: np.random.Generator,
) -> Scene:
    (centre, size, roll), cut_out = placing, puppet.is_cut_out
    travel, scale = _travel(size, rng), size / PORTRAIT_FACE
    scene = _empty_stage(library, side, travel, rng, pan=cut_out and rng.random() < 0.25)
    steps = len(scene.faces)

    # Each kind of movement takes a random share, so that some heads only nod or only talk.
    gestures = trajectories(rng, steps, sprites.GESTURES) * rng.random(sprites.GESTURES) ** 1.5
    limits = np.array([0.5, 0.3, 7, 5, 0.25, 8, 4, 0, 0])
    gestures *= limits * min(travel / scale / 8, 1)
    if rng.random() < 0.4:
        gestures[:, sprites.MOUTH] = np.abs(trajectories(rng, steps, 1)[:, 0]) * rng.uniform(0, 10)
    if rng.random() < 0.3:
        gestures[rng.integers(steps) :, sprites.BLINK][: rng.integers(1, 4)] = rng.uniform(0.5, 1)
    # A portrait with its own background moves as a whole only when the camera does.
    carried = rng.random() < (0.75 if cut_out else 0.4) or travel > 16 * scale
    motion = trajectories(rng, steps, 4) * travel * carried * (1, 0.6, 0.25 / size, 0.25 / size)
    position = centre + motion[:, :2]
    opacity = np.ones(steps)
    if cut_out and rng.random() < 0.14:
        _enter_or_leave(position, opacity, size, rng)
    anchor = puppet.box[:2] + puppet.box[2:] / 2
    maps = placements(
        anchor, position, scale * np.exp(motion[:, 2]), roll + motion[:, 3], looks.stretch
    )
    sprite = Sprite(puppet.sprite, maps, gestures, opacity)
    sprite.develop(looks.tones)
    scene.sprites.append(sprite)

    for step, gesture in enumerate(gestures):
        face = np.full((1, FACE_VALUES), np.nan)
        face[0, :4] = puppet.box
        face[0, :2] += (
            gesture[[sprites.HEAD_X, sprites.HEAD_Y]] + gesture[[sprites.SWAY_X, sprites.SWAY_Y]]
        )
        face[0, :2] += gesture[[sprites.YAW, sprites.PITCH]] * puppet.face_depth * 0.6
        face[0, 0] += gesture[sprites.HEAD_ROLL] * (puppet.sprite.shape[0] / 2 - anchor[1])
        if opacity[step] > 0:
            scene.faces[step] = transform_faces(face, maps[step]) if opacity[step] == 1 else None
    return scene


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


def _clip_scene(clip: Clip, size: float, side: int, rng: np.random.Generator) -> Scene:
    stride = int(rng.choice([1, 1, 2, 3])) if len(clip.images) > 60 else 1
    steps = min(int(rng.integers(5, 20)), len(clip.images) // stride)
    frames = rng.integers(len(clip.images) - (steps - 1) * stride) + np.arange(steps) * stride
    step_us = (clip.times_us[frames[-1]] - clip.times_us[frames[0]]) / (steps - 1)
    frames = frames[:: rng.choice([-1, 1])]
    last, shape = clip.faces[frames[-1]], np.array(clip.images[0].shape[::-1])
    if last is not None and len(last):
        x, y, w, h = last[rng.integers(len(last)), :4]
        anchor, scale = np.array([x + w / 2, y + h / 2]), min(size / h, 1.6)
        if rng.random() < 0.25:  # clothes and hands, to learn that they are not faces
            scale *= rng.uniform(0.4, 1)
            anchor += rng.uniform((-1.5, 0.5), (1.5, 2.5)) * h
    else:
        anchor, scale = rng.uniform(0.2, 0.8, 2) * shape, log_uniform(rng, 0.3, 1)
    shaken = rng.random() < 0.35
    motion = trajectories(rng, steps, 2) * min(_travel(size, rng), PIXELS_PER_STEP * steps) * shaken
    # Shrinking by area first keeps the warp from aliasing.
    shrink = min(1.3 * scale, 1)
    maps = placements(
        anchor * shrink,
        _position(size, side, rng) + motion,
        np.full(steps, scale / shrink),
        np.full(steps, _roll(rng)),
        rng.choice([-1, 1]) * log_uniform(rng, 0.88, 1.14),
    )
    tones = tone_curve(rng)

    def backdrop(step: int) -> np.ndarray:
        image = clip.images[frames[step]]
        image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return cv2.LUT(cv2.warpAffine(image, maps[step], (side, side), borderValue=96), tones)

    faces = [
        None if found is None else transform_faces(found, matrix * (shrink, shrink, 1))
        for found, matrix in zip((clip.faces[frame] for frame in frames), maps, strict=True)
    ]
    return Scene(int(np.clip(step_us * log_uniform(rng, 0.5, 1.5), 1e4, 2e5)), backdrop, faces)


def _add_distractor(
    scene: Scene,
    library: Library,
    size: float,
    side: int,
    rng: np.random.Generator,
    *,
    aside: bool = False,
) -> None:
    """A moving object. Set `aside`, it stays off the middle of the face and hides only part."""
    steps, sprite_side = len(scene.faces), 96
    position = rng.uniform(0.15, 0.85, 2) * side
    last = scene.faces[-1]
    if aside and last is not None and len(last):
        heading = rng.normal(np.pi / 2, 1.4)
        distance = size * 0.3 + last[0, 3] * rng.uniform(0.2, 0.8)
        position = (
            last[0, :2] + last[0, 2:4] / 2 + distance * np.array([np.cos(heading), np.sin(heading)])
        )
    motion = trajectories(rng, steps, 4) * min(log_uniform(rng, 0.04, 1.2) * size, 3 * steps)
    maps = placements(
        np.full(2, sprite_side / 2 + distractors.MARGIN),
        position + motion[:, :2],
        size / sprite_side * np.exp(motion[:, 2] * 0.3 / size),
        rng.normal(0, 1.2) + motion[:, 3] * 0.6 / size,
        int(rng.choice([-1, 1])),
    )
    sprite = Sprite(distractors.distractor(library, sprite_side, rng), maps)
    sprite.develop(tone_curve(rng))
    scene.sprites.append(sprite)
