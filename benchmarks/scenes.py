"""Scenes made from the evaluation clips."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from eventface.core.events import Size
from eventface.datasets.items import Item
from eventface.formats.labels import FACE_VALUES, transform_faces
from eventface.formats.video import read_video
from eventface.simulation.footage import Shot, open_item

FRAME_US = 33_333
# A face with less than the first share in view is absent. Up to the second, it is not scored.
ABSENT, PRESENT = 0.2, 0.7

Head = list[tuple[np.ndarray, np.ndarray, np.ndarray]]


def excerpt(item: Item, size: Size, seconds: float) -> Iterator[Shot]:
    return itertools.takewhile(lambda shot: shot.t_us <= seconds * 1e6, open_item(item, size))


def with_moving_camera(shots: Iterable[Shot]) -> Iterator[Shot]:
    """A hand-held camera: up to about 90 px/s at 346x260, with some roll."""
    for t_us, image, faces in shots:
        height, width = image.shape
        x, y, turn = np.sin(2 * np.pi * np.array([0.5, 0.8, 0.35]) * t_us / 1e6)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 5 * turn, 1.1)
        matrix[:, 2] += (0.08 * width * x, 0.04 * height * y)
        moved = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        yield Shot(t_us, moved, None if faces is None else transform_faces(faces, matrix))


def with_stop(
    shots: Iterable[Shot], at_us: int = 1_000_000, for_us: int = 10_000_000
) -> Iterator[Shot]:
    delay_us = 0
    for shot in shots:
        yield shot._replace(t_us=shot.t_us + delay_us)
        if shot.t_us >= at_us and not delay_us:
            delay_us = for_us
            for waited_us in range(100_000, for_us + 1, 100_000):
                yield shot._replace(t_us=shot.t_us + waited_us)


def crowd(
    people: Sequence[Item],
    backdrop: Item,
    size: Size,
    seconds: float,
    seed: int,
    *,
    cross: bool = True,
) -> Iterator[Shot]:
    """Heads and shoulders that enter, cross and leave before a still picture, or stay in a row."""
    rng = np.random.default_rng(seed)
    ground = still_backdrop(backdrop, size)
    heights = np.sort(rng.uniform(0.17, 0.3, len(people))) * size[1]
    heads = [cut_out(item, height) for item, height in zip(people, heights, strict=True)]
    rows = rng.uniform(0.25, 0.7, len(people)) * size[1]
    entries = rng.uniform(0, 0.3, len(people))
    for frame, t_us in enumerate(range(0, int(seconds * 1e6), FRAME_US)):
        canvas, faces = ground.astype(np.float32), []
        for person, clip in enumerate(heads):
            way = (t_us / 1e6 / seconds - entries[person]) / 0.62 * 1.3 - 0.15
            share = (way if person % 2 else 1 - way) if cross else (person + 0.5) / len(people)
            faces.append(place_head(canvas, clip, frame, (share * size[0], rows[person]))[0])
        yield Shot(
            t_us, canvas.astype(np.uint8), _visible(np.reshape(faces, (-1, FACE_VALUES)), size)
        )


def still_backdrop(item: Item, size: Size) -> np.ndarray:
    return cv2.resize(next(read_video(item.path))[1], size, interpolation=cv2.INTER_AREA)


def place_head(
    canvas: np.ndarray, head: Head, frame: int, centre: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Draw it, and give its label and opacity. Clips play forwards and back, for ever."""
    image, alpha, face = head[abs((frame + len(head) - 1) % (2 * len(head) - 2) - len(head) + 1)]
    move = np.column_stack([np.eye(2), np.subtract(centre, len(image) * np.array([0.5, 0.4]))])
    opacity = cv2.warpAffine(alpha, move, canvas.shape[::-1])
    canvas += (cv2.warpAffine(image, move, canvas.shape[::-1]) - canvas) * opacity
    return transform_faces(face, move)[0], opacity


def cut_out(item: Item, height: float) -> Head:
    """Each labelled frame, cut out round the face: picture, opacity and label."""
    first = next(iter(item.labels.faces.values()))[0]
    scale, side = height / first[3], int(2.6 * height)
    y, x = (np.indices((side, side)) - side * np.array([0.4, 0.5])[:, None, None]) / height
    inside = np.maximum(
        1 - np.hypot(x / 0.56, (y + 0.08) / 0.74), 1 - np.hypot(x / 1.1, (y - 1.2) / 0.68)
    )
    alpha = np.clip(inside * 12, 0, 1).astype(np.float32)
    heads, centre = [], first[:2] + first[2:4] / 2
    for index, (_, image) in enumerate(itertools.islice(read_video(item.path), 150)):
        if (faces := item.labels.faces.get(index)) is not None:
            centre += (faces[0, :2] + faces[0, 2:4] / 2 - centre) * 0.1
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            shift = np.column_stack([np.eye(2), side * np.array([0.5, 0.4]) - centre * scale])
            cut = cv2.warpAffine(small, shift, (side, side), borderMode=cv2.BORDER_REPLICATE)
            heads.append((cut, alpha, transform_faces(faces[:1], shift * (scale, scale, 1))))
    return heads


def _intersection_over_minimum(a: np.ndarray, b: np.ndarray) -> float:
    shared = np.minimum(a[:2] + a[2:], b[:2] + b[2:]) - np.maximum(a[:2], b[:2])
    return shared.clip(0).prod() / min(a[2:].prod(), b[2:].prod())


def _visible(faces: np.ndarray, size: Size) -> np.ndarray | None:
    shares = []
    for index, face in enumerate(faces[:, :4]):
        in_front = [
            box + np.array([-0.25, -0.3, 0.5, 1.3]) * np.tile(box[2:], 2)
            for box in faces[index + 1 :, :4]
        ]
        hidden = max((_intersection_over_minimum(face, box) for box in in_front), default=0)
        shares.append(min(_intersection_over_minimum(face, np.array([0.0, 0, *size])), 1 - hidden))
    if any(ABSENT <= share < PRESENT for share in shares):
        return None
    return faces[np.array(shares) >= PRESENT]
