"""Which scenes are staged, and how often."""

from collections.abc import Callable

import cv2
import numpy as np

from eventface.training.staging import distractors
from eventface.training.staging.backdrops import any_backdrop, clip_scene, photo_scene
from eventface.training.staging.heads import make_puppet
from eventface.training.staging.library import Library
from eventface.training.staging.people import Looks, Placing, animate, stranger
from eventface.training.staging.scene import (
    SIDE,
    Scene,
    draw_pace,
    draw_position,
    draw_roll,
    side_for,
)
from eventface.training.staging.sprites import (
    Sprite,
    log_uniform,
    placements,
    random_blur,
    tone_curve,
    trajectories,
)

FACE_HEIGHTS = ((24, 58), (58, 116), (116, 200))
FACE_HEIGHT_SHARES = (0.6, 0.28, 0.12)
UPRIGHT_ROLL = 0.12
BACKS_OF_HEADS = 0.25
"""Of the others in a crowd."""


def stage_scene(library: Library, rng: np.random.Generator, *, small: bool = False) -> Scene:
    """A `small` one needs no shrinking. That is enough for a camera whose pixels average."""
    heights = FACE_HEIGHTS[0 if small else rng.choice(len(FACE_HEIGHTS), p=FACE_HEIGHT_SHARES)]
    size = log_uniform(rng, *heights)
    kinds: list[tuple[float, object, Callable[[], Scene]]] = [
        (0.37, library.people, lambda: _one_person(library, size, rng)),
        (0.17, library.people, lambda: _crowd(library, min(size, FACE_HEIGHTS[1][0] * 1.4), rng)),
        (0.13, library.photos, lambda: photo_scene(library.photos.draw(rng), size, rng)),
        (0.08, library.face_clips, lambda: clip_scene(library.face_clips.draw(rng), size, rng)),
        (0.01, library.empty_clips, lambda: clip_scene(library.empty_clips.draw(rng), size, rng)),
        (0.24, True, lambda: _clutter(library, size, rng)),
    ]
    odds = np.array([share * bool(material) for share, material, _ in kinds])
    scene = kinds[rng.choice(len(kinds), p=odds / odds.sum())][2]()
    if rng.random() < 0.25:
        _add_distractor(scene, library, size * rng.uniform(0.7, 2.2), rng, aside=True)
    if rng.random() < 0.25:
        scene.shimmer = _shimmer(scene.side, rng)
    return scene


def stage_person(library: Library, looks: Looks, size: float, rng: np.random.Generator) -> Scene:
    """Upright, in a pose and a motion of this scene's own, and at times partly out of view."""
    puppet, side = make_puppet(looks.portrait, rng, cut_out=True), side_for(size)
    centre, roll, chance = np.full(2, side / 2), rng.normal(0, UPRIGHT_ROLL), rng.random()
    if chance < 0.3:
        centre[0] += rng.choice([-1, 1]) * (side / 2 - size * rng.uniform(0.05, 0.45))
    nobody = Library(empty_photos=library.empty_photos)
    scene = any_backdrop(nobody, side, draw_pace(size, rng), rng, moves=rng.random() < 0.25)
    scene.sprites.append(animate(puppet, looks, Placing(centre, size, roll), scene.pace, rng))
    if chance > 0.75:
        _add_distractor(scene, library, size * rng.uniform(0.8, 1.6), rng, aside=True)
    return scene


def _one_person(library: Library, size: float, rng: np.random.Generator) -> Scene:
    side, cut_out = side_for(size), rng.random() < 0.6
    scene = any_backdrop(library, side, draw_pace(size, rng), rng, moves=rng.random() < 0.25)
    placing = Placing(draw_position(size, side, rng), size, draw_roll(rng))
    scene.sprites.append(stranger(library, placing, scene.pace, rng, cut_out=cut_out))
    return scene


def _crowd(library: Library, size: float, rng: np.random.Generator) -> Scene:
    """Heads that pass each other, each at a speed of its own. The larger ones are in front."""
    side = side_for(size)
    scene = any_backdrop(library, side, draw_pace(size * 2, rng), rng, moves=rng.random() < 0.25)
    middle = draw_position(size, side, rng)
    for height in np.sort(size * np.exp(rng.uniform(-0.3, 0.3, rng.integers(2, 5)))):
        centre = middle + rng.uniform(-1, 1, 2) * size * (1.2, 0.4) + (0, height - size)
        placing = Placing(centre, height, rng.normal(0, UPRIGHT_ROLL))
        pace = scene.pace._replace(travel=scene.pace.travel * rng.uniform(0.2, 1))
        from_behind = rng.random() < BACKS_OF_HEADS
        scene.sprites.append(stranger(library, placing, pace, rng, from_behind=from_behind))
    return scene


def _clutter(library: Library, size: float, rng: np.random.Generator) -> Scene:
    moves = rng.random() < 0.75
    scene = any_backdrop(library, SIDE, draw_pace(size, rng), rng, moves=moves)
    for _ in range(rng.integers(not moves, 3)):
        _add_distractor(scene, library, log_uniform(rng, 25, 180), rng)
    return scene


def _add_distractor(
    scene: Scene, library: Library, size: float, rng: np.random.Generator, *, aside: bool = False
) -> None:
    """A moving object. Set `aside`, it stays off the middle of a face and hides only part."""
    steps, sprite_side = scene.pace.steps, 96
    position = rng.uniform(0.15, 0.85, 2) * scene.side
    if aside and (faces := scene.faces(steps - 1)) is not None and len(faces):
        heading, face = rng.normal(np.pi / 2, 1.4), faces[-1]
        distance = size * 0.3 + face[3] * rng.uniform(0.05, 0.7)
        position = (
            face[:2] + face[2:4] / 2 + distance * np.array([np.cos(heading), np.sin(heading)])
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
    sprite.develop(tone_curve(rng), random_blur(rng, sprite_side / 2))
    scene.sprites.append(sprite)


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
