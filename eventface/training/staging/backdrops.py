"""Scenes without sprites: a texture, a photo or a clip, before a camera that may move."""

import cv2
import numpy as np

from eventface.formats.labels import is_ignored, no_faces, transform_faces
from eventface.training.staging import distractors
from eventface.training.staging.library import Clip, Library, Photo
from eventface.training.staging.scene import (
    PIXELS_PER_STEP,
    Pace,
    Scene,
    draw_pace,
    draw_position,
    draw_roll,
    draw_stretch,
    side_for,
)
from eventface.training.staging.sprites import (
    blurred,
    log_uniform,
    placements,
    random_blur,
    tone_curve,
    trajectories,
)

MOST_ZOOM = 2.0


def any_backdrop(
    library: Library, side: int, pace: Pace, rng: np.random.Generator, *, moves: bool
) -> Scene:
    """Not aimed at a face, but at the bodies, animals and things round them."""
    if library.photos and rng.random() < 0.35:
        photo = library.photos.draw(rng)
    elif library.empty_photos and rng.random() < 0.4:
        photo = Photo(library.empty_photos.draw(rng), no_faces())
    else:
        is_plain = not moves and rng.random() < 0.55
        wide = side * 3 // 2
        grey = distractors.plain(wide, rng) if is_plain else distractors.texture(library, wide, rng)
        photo = Photo(grey, no_faces())
    shortest = min(photo.image.shape)
    scale = log_uniform(rng, side / shortest, max(side / shortest, MOST_ZOOM * 0.8))
    slack = np.maximum(np.array(photo.image.shape[::-1]) - side / scale, 0) / 2
    anchor = np.array(photo.image.shape[::-1]) / 2 + rng.uniform(-1, 1, 2) * slack
    view = anchor, np.full(2, side / 2), scale, rng.normal(0, 0.1)
    return _filmed_photo(photo, view, side, pace, rng, moves=moves)


def photo_scene(photo: Photo, size: float, rng: np.random.Generator) -> Scene:
    """Aimed at one of its faces."""
    clear = photo.faces[~is_ignored(photo.faces)]
    x, y, w, h = rng.choice(clear if len(clear) else photo.faces)[:4]
    size = min(size, MOST_ZOOM * h)
    side = side_for(size)
    view = (
        np.array([x + w / 2, y + h / 2]),
        draw_position(size, side, rng),
        size / h,
        draw_roll(rng),
    )
    return _filmed_photo(photo, view, side, draw_pace(size, rng), rng, moves=True)


def _filmed_photo(
    photo: Photo,
    view: tuple[np.ndarray, np.ndarray, float, float],
    side: int,
    pace: Pace,
    rng: np.random.Generator,
    *,
    moves: bool,
) -> Scene:
    """`view` is a point of the photo, its place in the scene, the scale and the roll.

    If it `moves`, the camera does, or a patch of the photo stirs as a living thing would, or both.
    """
    (anchor, position, scale, roll), steps = view, pace.steps
    stirs = moves and rng.random() < 0.5
    pans = moves and (not stirs or rng.random() < 0.35)
    shrink, grey = _shrunk(photo.image, scale)
    sigmas = np.hypot(random_blur(rng, 45), rng.uniform(0.3, 0.7)) * shrink / max(scale, shrink)
    picture = cv2.LUT(blurred(grey, sigmas), tone_curve(rng))
    motion = trajectories(rng, steps, 4) * pace.travel * pans * (1, 1, 0.4 / side, 0.4 / side)
    maps = placements(
        anchor * shrink,
        position + motion[:, :2],
        scale / shrink * np.exp(motion[:, 2]),
        roll + motion[:, 3],
        draw_stretch(rng),
    )
    patch = _soft_patch(position, side, rng)
    shifts = (trajectories(rng, steps, 2) * min(pace.travel, side / 12) * stirs).astype(np.float32)

    def backdrop(step: int) -> np.ndarray:
        canvas = cv2.warpAffine(picture, maps[step], (side, side), borderMode=cv2.BORDER_REPLICATE)
        if not stirs:
            return canvas
        offsets = cv2.merge([patch * -shift for shift in shifts[step]])
        method = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
        return cv2.remap(canvas, offsets, None, method, borderMode=cv2.BORDER_REPLICATE)

    def faces(step: int) -> np.ndarray:
        placed = transform_faces(photo.faces, maps[step] * (shrink, shrink, 1))
        x, y = (placed[:, :2] + placed[:, 2:4] / 2).clip(0, side - 1).astype(int).T
        placed[:, :2] += patch[y, x, None] * shifts[step]
        return placed

    return Scene(side, pace, backdrop, faces)


def _soft_patch(centre: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """[y, x], 1 round the centre and 0 far from it."""
    coarse = (np.arange(16) + 0.5) * side / 16
    x, y = ((coarse - centre[axis]) / (side * rng.uniform(0.15, 0.45)) for axis in range(2))
    patch = np.clip(2.5 - 1.7 * np.hypot(x, y[:, None]), 0, 1).astype(np.float32)
    return cv2.resize(patch, (side, side))


def _shrunk(image: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
    """Shrinking by area first keeps a warp to this scale from aliasing."""
    shrink = min(1.3 * scale, 1)
    return shrink, cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


def clip_scene(clip: Clip, size: float, rng: np.random.Generator) -> Scene:
    stride = int(rng.choice([1, 1, 2, 3])) if len(clip.images) > 60 else 1
    steps, side = min(int(rng.integers(5, 20)), len(clip.images) // stride), side_for(size)
    frames = rng.integers(len(clip.images) - (steps - 1) * stride) + np.arange(steps) * stride
    step_us = (clip.times_us[frames[-1]] - clip.times_us[frames[0]]) / (steps - 1)
    frames = frames[:: rng.choice([-1, 1])]
    last, shape = clip.faces[frames[-1]], np.array(clip.images[0].shape[::-1])
    if last is not None and len(last):
        x, y, w, h = last[rng.integers(len(last)), :4]
        anchor, scale = np.array([x + w / 2, y + h / 2]), min(size / h, MOST_ZOOM)
        if rng.random() < 0.25:  # clothes and hands, to learn that they are not faces
            scale *= rng.uniform(0.4, 1)
            anchor += rng.uniform((-1.5, 0.5), (1.5, 2.5)) * h
    else:
        anchor, scale = rng.uniform(0.2, 0.8, 2) * shape, log_uniform(rng, 0.3, 1)
    travel = min(draw_pace(size, rng).travel, PIXELS_PER_STEP * steps)
    motion = trajectories(rng, steps, 2) * travel * (rng.random() < 0.35)
    shrink, tones = _shrunk(clip.images[0], scale)[0], tone_curve(rng)
    maps = placements(
        anchor * shrink,
        draw_position(size, side, rng) + motion,
        np.full(steps, scale / shrink),
        np.full(steps, draw_roll(rng)),
        draw_stretch(rng),
    )

    def backdrop(step: int) -> np.ndarray:
        image = _shrunk(clip.images[frames[step]], scale)[1]
        return cv2.LUT(cv2.warpAffine(image, maps[step], (side, side), borderValue=96), tones)

    def faces(step: int) -> np.ndarray | None:
        found = clip.faces[frames[step]]
        return None if found is None else transform_faces(found, maps[step] * (shrink, shrink, 1))

    window_us = int(np.clip(step_us * log_uniform(rng, 0.5, 1.5), 1e4, 2e5))
    return Scene(side, Pace(steps, window_us, 1, travel), backdrop, faces)
