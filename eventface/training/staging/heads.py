"""Turning a portrait into a puppet: a head that can be posed, lit and moved.

The photo is wrapped round a rounded head with a nose. That is crude, but it gives the turned and
tilted views that portrait collections lack, at the resolution that an event camera sees.
"""

from typing import NamedTuple

import cv2
import numpy as np

from eventface.compute.jit import kernel, subkernel
from eventface.training.staging.library import PORTRAIT_FACE, Portrait

# The last axis of a sprite: grey level, opacity, and how far each pixel follows a turn of the
# head, a shift of the head, a sway of the body, the jaw and the eyelids.
GREY, ALPHA, DEPTH, HEAD, BODY, JAW, LID = range(7)
SPRITE_LAYERS = 7
# The head's outline is a superellipse of this power: a little squarer than an ellipse.
ROUNDNESS = 2.5
# Beyond this azimuth a frontal photo shows nothing, and the head is covered with hair.
LAST_SEEN_RADIANS = 1.35
FRONTAL_TURN = 0.2
"""A head that is turned further than this keeps the pose of its photo."""
PLAIN_STEP = 2
"""Neighbours on a plain backdrop differ by no more grey levels."""
LARGEST_HEAD = 3.2
"""With its hair, in areas of the face's box."""


class Puppet(NamedTuple):
    sprite: np.ndarray
    box: np.ndarray
    face_depth: float
    is_cut_out: bool


def make_puppet(
    portrait: Portrait, rng: np.random.Generator, *, cut_out: bool, from_behind: bool = False
) -> Puppet:
    w, h = portrait.face[2:4]
    # The middle of the skull lies away from where the nose points.
    skull = portrait.face[:2] + portrait.face[2:4] / 2 - (0.6 * portrait.turn * w, 0.08 * h)
    width = w * (rng.uniform(0.53, 0.6) + 0.5 * abs(portrait.turn))
    radii = np.array([width, h * 0.68, h * rng.uniform(0.46, 0.58)])
    yaw = pitch = 0.0
    if from_behind:
        yaw = np.pi + rng.uniform(-0.7, 0.7)
    elif abs(portrait.turn) < FRONTAL_TURN and rng.random() < (0.5 if cut_out else 0.25):
        reach = 1.0 if cut_out else 0.55
        yaw = rng.uniform(-1.1, 1.1) * reach * max(1 - 4 * abs(portrait.turn), 0.1)
        pitch = np.clip(rng.normal(0.05, 0.35), -0.6, 0.75) * reach
    sprite = np.zeros((*portrait.image.shape, SPRITE_LAYERS), np.float32)
    sprite[..., GREY] = portrait.image
    light = rng.normal(0, 0.3, 2) * (rng.random() < 0.6)
    nose_height = h * rng.uniform(0.09, 0.16)
    box = _pose(portrait.image, portrait.face, skull, radii, nose_height, yaw, pitch, light, sprite)
    hair = rng.uniform(0.9, 1.0) if rng.random() < 0.6 else rng.uniform(1.0, 1.4)
    shoulders = np.array([rng.uniform(0.3, 0.45) * w, rng.uniform(0.55, 0.85) * h, 1.35 * h])
    _add_body(sprite, skull, radii * hair, shoulders, hair > 1.15, cut_out)
    sprite[..., DEPTH] = cv2.blur(sprite[..., DEPTH], (5, 5))
    if not yaw:  # The photo's own outline is better than the rounded head's, above all in profile.
        sprite[..., GREY], box = _lit(portrait.image, skull, radii, light), portrait.face[:4]
        if cut_out and (outline := silhouette(portrait)) is not None:
            chin = int(box[1] + h)
            sprite[:chin, :, ALPHA] = outline[:chin]
            sprite[chin:, :, ALPHA] = np.maximum(sprite[chin:, :, ALPHA], outline[chin:])
    return Puppet(sprite, box, 0.75 * radii[2], cut_out)


def silhouette(portrait: Portrait) -> np.ndarray | None:
    """1 on the person and 0 round them, if the backdrop is plain enough to tell."""
    image, (x, y, w, h) = portrait.image, portrait.face[:4].astype(int)
    filled = np.zeros(np.add(image.shape, 2), np.uint8)
    for corner in ((0, 0), (image.shape[1] - 1, 0)):
        cv2.floodFill(image, filled, corner, 0, *[PLAIN_STEP] * 2, 4 | cv2.FLOODFILL_MASK_ONLY)
    person = 1 - cv2.morphologyEx(filled[1:-1, 1:-1], cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    is_whole = person[y + h // 8 : y + h * 3 // 4, x + w // 4 : x + w * 3 // 4].all()
    return person if is_whole and person[: y + h].sum() < LARGEST_HEAD * w * h else None


def _lit(image: np.ndarray, skull: np.ndarray, radii: np.ndarray, light: np.ndarray) -> np.ndarray:
    across, down = (
        light[axis] * np.clip((np.arange(image.shape[1 - axis]) - skull[axis]) / radii[axis], -1, 1)
        for axis in range(2)
    )
    return np.minimum(image * np.maximum(1 + across + down[:, None], 0.3), 255)


@subkernel
def _bump(dx: float, dy: float) -> float:
    """A smooth hill of height 1 and radius 1."""
    return max(1 - dx * dx - dy * dy, 0.0) ** 2


@kernel
def _pose(
    image: np.ndarray,
    face: np.ndarray,
    skull: np.ndarray,
    radii: np.ndarray,
    nose_height: float,
    yaw: float,
    pitch: float,
    light: np.ndarray,
    sprite: np.ndarray,
) -> np.ndarray:
    """Draw the turned head over the sprite, and return the box of the face that shows."""
    height, width = image.shape
    left, top, w, h = face[:4]
    nose_x, nose_y = face[8], face[9]
    mouth_x, mouth_y = (face[10] + face[12]) / 2, (face[11] + face[13]) / 2
    nearest = np.full(image.shape, -1e9, np.float32)
    on_face = np.zeros(image.shape, np.bool_)
    azimuths = np.linspace(-np.pi, np.pi, 7 * PORTRAIT_FACE)
    sines, cosines = np.sin(azimuths), np.cos(azimuths)
    cos_yaw, sin_yaw, cos_pitch, sin_pitch = np.cos(yaw), np.sin(yaw), np.cos(pitch), np.sin(pitch)
    for latitude in np.linspace(-np.pi / 2, np.pi / 2, 4 * PORTRAIT_FACE):
        level = np.sin(latitude)
        girth = max(1 - abs(level) ** ROUNDNESS, 0.0) ** (1 / ROUNDNESS)
        y = level * radii[1]
        v = skull[1] + y
        for i in range(azimuths.size):
            x, z = radii[0] * girth * sines[i], radii[2] * girth * cosines[i]
            u = skull[0] + x
            jaw = lid = 0.0
            if z > 0 and cos_yaw > 0:
                down = (v - nose_y) / (h * (0.1 if v > nose_y else 0.32))
                z += nose_height * _bump((u - nose_x) / (0.22 * w), down)
                z += 0.1 * h * _bump((u - mouth_x) / (0.45 * w), (v - top - 0.9 * h) / (0.25 * h))
                for eye in (4, 6):
                    lid += _bump((u - face[eye]) / (0.17 * w), (v - face[eye + 1]) / (0.06 * h))
                jaw = _bump((u - mouth_x) / (0.45 * w), (v - mouth_y) / (0.5 * h))
                jaw *= min(max((v - mouth_y) / (0.04 * h), 0.0), 1.0)
            turned_x, turned_z = x * cos_yaw + z * sin_yaw, z * cos_yaw - x * sin_yaw
            turned_y = y * cos_pitch + turned_z * sin_pitch
            turned_z = turned_z * cos_pitch - y * sin_pitch
            column, row = int(skull[0] + turned_x), int(skull[1] + turned_y)
            if not (0 <= column < width and 0 <= row < height) or turned_z <= nearest[row, column]:
                continue
            nearest[row, column] = turned_z
            across, along = (u - left) / w * 2 - 1, (v - top) / h * 2 - 1
            seen = abs(azimuths[i]) - LAST_SEEN_RADIANS
            on_face[row, column] = seen < -0.25 and across**2 + along**2 < 1.05
            if along > 0:  # Beside the jaw the photo shows background, so stretch the cheek.
                jaw_line = max(np.sqrt(max(1 - along**2, 0.0)), 0.5) * (1.1 - 0.25 * min(along, 1))
                stretch = min(jaw_line * w / 2 / max(radii[0] * girth, 1.0), 1.0)
                blend = min(4 * along, 1.0) * min(abs(sines[i]) ** 4, 1.0)
                u -= x * (1 - stretch) * blend
            grey = _pixel(image, u, v)
            if seen > 0:
                hair_v = top - h * (0.04 + 0.04 * level) if level < 0.35 else top + 1.1 * h
                hair = _pixel(image, skull[0] + 0.3 * w * np.sin(2 * seen + level), hair_v)
                grey += (hair - grey) * min(seen * 4, 1.0)
            shade = 1 + light[0] * turned_x / radii[0] + light[1] * turned_y / radii[1]
            pixel = sprite[row, column]
            pixel[GREY] = min(grey * max(shade, 0.3), 255)
            pixel[ALPHA], pixel[DEPTH] = 1, max(turned_z, 0)
            pixel[JAW], pixel[LID] = jaw, min(2 * lid, 1)
    rows, columns = np.nonzero(on_face)
    if rows.size == 0:
        return face[:4].copy()
    # The labels keep their shape as a head turns: they reach from the face's far edge to the ear.
    x0, x1, middle = columns.min(), columns.max() + 1, (rows.min() + rows.max() + 1) / 2
    towards = min(max(0.5 + 2 * yaw, 0.0), 1.0)
    return np.array([x0 + (x1 - x0 - w) * towards, middle - h / 2, w, h])


@subkernel
def _pixel(image: np.ndarray, u: float, v: float) -> float:
    row, column = min(max(int(v), 0), image.shape[0] - 1), min(max(int(u), 0), image.shape[1] - 1)
    return float(image[row, column])


@kernel
def _add_body(
    sprite: np.ndarray,
    skull: np.ndarray,
    radii: np.ndarray,
    shoulders: np.ndarray,
    long_hair: bool,
    cut_out: bool,
) -> None:
    """Fill in opacity and weights. `shoulders`: the neck's half width, their top, their reach."""
    neck, shoulder_top, reach = shoulders
    for row in range(sprite.shape[0]):
        y = row - skull[1]
        drop = max(y - shoulder_top, 0.0) / (0.55 * PORTRAIT_FACE)
        body = (neck + (reach - neck) * min(drop, 1.0) ** 0.7) if y > 0 else -1e3
        head_y = (0.0 if long_hair and y > 0 else y) / radii[1]
        for column in range(sprite.shape[1]):
            x, pixel = column - skull[0], sprite[row, column]
            inside_head = (1 - np.sqrt((x / radii[0]) ** 2 + head_y**2)) * radii[0]
            inside = max(inside_head, body - abs(x))
            pixel[ALPHA] = max(pixel[ALPHA], min(max(inside, 0), 1)) if cut_out else 1
            pixel[BODY] = 1 if cut_out else min(max(1.4 + inside / 14, 0), 1)
            distance = np.sqrt((x / radii[0]) ** 2 + (y / radii[1]) ** 2)
            pixel[HEAD] = min(max((1.65 - distance) / 0.5, 0), 1)
