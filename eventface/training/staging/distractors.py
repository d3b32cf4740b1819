"""Things that are not faces: backdrops, and objects that move in front of them."""

import string

import cv2
import numpy as np

from eventface.training.staging.heads import ALPHA, GREY, LID, SPRITE_LAYERS, Puppet
from eventface.training.staging.library import PORTRAIT_CENTRE, PORTRAIT_FACE, Library

# Sprites are continued past their edges, so an object needs a clear margin.
MARGIN = 8
_LETTERS = list(string.ascii_letters + string.digits + "  oO08")


def texture(library: Library, side: int, rng: np.random.Generator) -> np.ndarray:
    """A square of 8-bit grey."""
    choice = rng.random()
    if choice < 0.62 and library.empty_photos:
        crop = _photo_crop(library.empty_photos.draw(rng), side, rng)
        return _crumple(crop, rng) if rng.random() < 0.4 else crop
    if choice < 0.7 and library.portraits:
        clothes = library.portraits.draw(rng).image[PORTRAIT_CENTRE[1] + PORTRAIT_FACE * 2 // 3 :]
        return _crumple(_photo_crop(clothes, side, rng), rng)
    if choice < 0.78:
        return _crumple(_text(side, rng), rng) if rng.random() < 0.5 else _text(side, rng)
    if choice < 0.92:
        image = _shapes(side, rng)
        if rng.random() < 0.4:  # Faces are symmetric, but so is much else.
            image[:, -(side // 2) :] = image[:, side // 2 - 1 :: -1]
        return _crumple(image, rng) if rng.random() < 0.5 else image
    return _clouds(side, rng, int(rng.integers(3, side // 2)), rng.uniform(10, 70))


def plain(side: int, rng: np.random.Generator) -> np.ndarray:
    return _clouds(side, rng, int(rng.integers(2, 5)), rng.uniform(0, 20))


def distractor(library: Library, side: int, rng: np.random.Generator) -> np.ndarray:
    """A sprite of an object."""
    if library.objects and rng.random() < 0.45:
        return _as_sprite(*(cv2.resize(image, (side, side)) for image in library.objects.draw(rng)))
    if rng.random() < 0.25:
        return _as_sprite(*_limbs(side, rng))
    grey = texture(library, side, rng) if rng.random() < 0.75 else plain(side, rng)
    mask = np.zeros((side, side), np.uint8)
    half = (side * rng.uniform([0.1, 0.3], 0.48)).astype(int)
    if rng.random() < 0.4:
        cv2.rectangle(mask, side // 2 - half, side // 2 + half, 255, -1)
    else:
        angles = np.linspace(0, 2 * np.pi, 40)
        ripple = np.sin(angles * rng.integers(2, 8) + rng.uniform(0, 7)) * rng.uniform(0, 0.2)
        outline = np.column_stack([np.cos(angles), np.sin(angles)]) * (0.83 + ripple[:, None])
        cv2.fillPoly(mask, [(side / 2 + outline * half).astype(np.int32)], 255, cv2.LINE_AA)
    return _as_sprite(grey, mask)


def clothe(puppet: Puppet, library: Library, rng: np.random.Generator) -> None:
    """Give it other clothes, as most portraits show a suit and tie."""
    sprite, (x, y, w, h) = puppet.sprite, puppet.box
    rows, columns = sprite.shape[:2]
    cloth = texture(library, rows, rng) if rng.random() < 0.5 else plain(rows, rng)
    neckline = rng.uniform(0, 0.5) * h * np.exp(-(((np.arange(columns) - x) / w * 2 - 1) ** 2))
    worn = np.arange(rows)[:, None] > y + h * rng.uniform(0.95, 1.1) + neckline
    np.copyto(sprite[..., GREY], cloth[:, :columns], where=worn)


def dress(puppet: Puppet, turn: float, library: Library, rng: np.random.Generator) -> None:
    """Put something on the head, as the portraits have few hats, masks or dark glasses."""
    sprite, (x, y, w, h) = puppet.sprite, puppet.box
    # Ellipses as (centre x, centre y, half width, half height), in shares of the face's box.
    ellipses = [
        [(0.5, rng.uniform(-0.15, 0.03), rng.uniform(0.58, 0.85), rng.uniform(0.22, 0.34))],
        [(0.5 + turn / 3, rng.uniform(0.74, 0.92), rng.uniform(0.4, 0.55), rng.uniform(0.2, 0.3))],
        [(0.28, 0.39, 0.19, 0.09), (0.72, 0.39, 0.19, 0.09)],
        [
            (side, rng.uniform(0.3, 0.7), rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.5))
            for side in (-0.12, 1.12)
        ],
    ][rng.choice(4, p=(0.35, 0.35, 0.1, 0.2))]
    mask = np.zeros(sprite.shape[:2], np.uint8)
    for across, down, half_width, half_height in ellipses:
        centre, axes = (
            (int(x + across * w), int(y + down * h)),
            (int(half_width * w), int(half_height * h)),
        )
        cv2.ellipse(mask, centre, axes, rng.normal(0, 8), 0, 360, 255, -1)
    cloth = texture(library, len(mask), rng) if rng.random() < 0.35 else plain(len(mask), rng)
    worn = mask > 0
    sprite[worn, GREY], sprite[worn, ALPHA], sprite[worn, LID] = (
        cloth[np.nonzero(worn)],
        1,
        0,
    )


def _as_sprite(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    sprite = np.zeros((*np.add(grey.shape, 2 * MARGIN), SPRITE_LAYERS), np.float32)
    sprite[..., GREY] = np.pad(grey, MARGIN, "edge")
    sprite[..., ALPHA] = np.pad(mask, MARGIN) / 255
    return sprite


def _limbs(side: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rounded, shaded rods that lie side by side, like fingers, arms and folds of cloth."""
    grey, mask = plain(side, rng), np.zeros((side, side), np.uint8)
    tone, heading, width = int(grey.mean()), rng.uniform(0, np.pi), side * rng.uniform(0.07, 0.2)
    count = int(rng.integers(2, 7))
    for rod in range(count):
        heading += rng.normal(0, 0.2)
        along = np.array([np.cos(heading), np.sin(heading)])
        middle = side / 2 + along[::-1] * (1, -1) * (rod - count / 2) * width * 0.8
        ends = [
            (middle + along * side * way * rng.uniform(0.05, 0.35)).astype(int) for way in (-1, 1)
        ]
        cv2.line(mask, *ends, 255, int(width), cv2.LINE_AA)
        for share, shade in ((1.0, 0.55), (0.75, 0.85), (0.45, 1.0)):
            cv2.line(grey, *ends, int(tone * shade), int(width * share), cv2.LINE_AA)
    return grey, mask


def _crumple(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A smooth random warp, which makes new shapes of a few photos."""
    knots = int(rng.integers(3, 8))
    coarse = rng.standard_normal((knots, knots, 2), np.float32) * (0.25 * len(image) / knots)
    offsets = cv2.resize(coarse, image.shape, interpolation=cv2.INTER_CUBIC)
    method = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, offsets, None, method, borderMode=cv2.BORDER_REFLECT)


def _photo_crop(photo: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    shortest = min(photo.shape)
    span = int(np.exp(rng.uniform(np.log(min(side * 0.5, shortest)), np.log(shortest))))
    top, left = (rng.integers(extent - span + 1) for extent in photo.shape)
    method = cv2.INTER_AREA if span > side else cv2.INTER_CUBIC
    crop = cv2.resize(photo[top:, left:][:span, :span], (side, side), interpolation=method)
    crop = np.rot90(crop.T if rng.random() < 0.5 else crop, int(rng.integers(4)))
    return np.ascontiguousarray(255 - crop if rng.random() < 0.15 else crop)


def _clouds(side: int, rng: np.random.Generator, grain: int, spread: float) -> np.ndarray:
    coarse = np.clip(rng.normal(rng.uniform(25, 235), spread, (grain, grain)), 0, 255)
    return cv2.resize(coarse.astype(np.uint8), (side, side), interpolation=cv2.INTER_CUBIC)


def _text(side: int, rng: np.random.Generator) -> np.ndarray:
    image = plain(side, rng)
    scale, ink = rng.uniform(0.3, 2.0), int(rng.integers(256))
    font, thickness = int(rng.integers(8)), int(rng.integers(1, int(2 + 2 * scale)))
    for baseline in range(int(20 * scale), side, int(rng.uniform(26, 50) * scale)):
        line = "".join(rng.choice(_LETTERS, 30))
        cv2.putText(image, line, (0, baseline), font, scale, ink, thickness, cv2.LINE_AA)
    return image


def _shapes(side: int, rng: np.random.Generator) -> np.ndarray:
    image = plain(side, rng)
    for _ in range(rng.integers(3, 25)):
        start, end = rng.integers(side, size=(2, 2))
        ink, kind = int(rng.integers(256)), rng.integers(3)
        thickness = int(rng.choice([-1, -1, 1, 2, 4]))
        if kind == 0:
            axes = np.maximum(rng.uniform(0.6, 1, 2) * rng.uniform(2, side / 4), 1).astype(int)
            cv2.ellipse(image, start, axes, 0, 0, 360, ink, thickness, cv2.LINE_AA)
        elif kind == 1:
            cv2.rectangle(image, start, (start + end) // 2, ink, thickness)
        else:
            cv2.line(image, start, end, ink, abs(thickness), cv2.LINE_AA)
    return image
