"""Photos and videos held in memory, ready to be staged into scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from eventface.datasets.items import Item, labelled_frames
from eventface.formats.labels import LANDMARKS, is_ignored, no_faces, transform_faces
from eventface.formats.pictures import read_photo
from eventface.training.workers import Workers

PORTRAIT_FACE = 72
PORTRAIT_SIZE, PORTRAIT_CENTRE = (192, 208), (96, 76)
# Clips are shrunk to the detail that scenes use.
CLIP_FACE, CLIP_SIDE = 130, 640
PORTRAITS_PER_CLIP = 8
# A face-free photo this small is taken to show one coloured object, such as a hand, on grey.
OBJECT_PHOTO_SIDE = 128
# A photo that is less than this many faces high and wide shows no head round the face.
CLOSE_UP_FACES = 1.7
PROFILE_TURN, PROFILE_WEIGHT = 0.45, 3.0
"""Few photos show a profile, so one is drawn this many times as often as a frontal face."""
# Eyes, nose and mouth corners of an average face, as shares of its box.
USUAL_LANDMARKS = np.array([0.28, 0.39, 0.72, 0.39, 0.5, 0.58, 0.32, 0.74, 0.68, 0.74])


@dataclass(frozen=True)
class Portrait:
    image: np.ndarray
    face: np.ndarray
    """Its height is PORTRAIT_FACE."""
    alone: bool

    @property
    def turn(self) -> float:
        """How far the nose lies from the face's middle, in widths."""
        return (self.face[LANDMARKS][4] - self.face[0]) / self.face[2] - 0.5

    @property
    def weight(self) -> float:
        return 1 + (PROFILE_WEIGHT - 1) * min(abs(self.turn) / PROFILE_TURN, 1) ** 2


@dataclass(frozen=True)
class Photo:
    image: np.ndarray
    faces: np.ndarray


@dataclass(frozen=True)
class Clip:
    times_us: list[int]
    images: list[np.ndarray]
    faces: list[np.ndarray | None]


class Pool[Thing]:
    """Draws things so that a large set does not drown the small ones.

    A set is the files of one folder that share a name up to the first underscore. Each is drawn
    in proportion to the square root of its size, and a thing in it to its weight.
    """

    def __init__(self) -> None:
        self.things: list[Thing] = []
        self._sets: list[str] = []
        self._weights: list[float] = []
        self._cumulative = np.empty(0)

    def __len__(self) -> int:
        return len(self.things)

    def add(self, thing: Thing, item: Item, weight: float = 1.0) -> None:
        prefix, underscore, _ = item.path.name.partition("_")
        self.things.append(thing)
        self._weights.append(weight)
        self._sets.append(f"{item.path.parent}/{prefix if underscore else ''}")

    def draw(self, rng: np.random.Generator) -> Thing:
        if len(self._cumulative) != len(self):
            weights = np.array(self._weights)
            _, sets, sizes = np.unique(self._sets, return_inverse=True, return_counts=True)
            self._cumulative = np.cumsum(weights * (sizes**0.5 / np.bincount(sets, weights))[sets])
        return self.things[np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])]


@dataclass
class Library:
    portraits: Pool[Portrait] = field(default_factory=Pool)
    """Heads and shoulders, all of one size and with the face in one place."""
    close_ups: Pool[Portrait] = field(default_factory=Pool)
    """Faces that fill their photo, and so need a head."""
    photos: Pool[Photo] = field(default_factory=Pool)
    """Those with room round their faces."""
    face_clips: Pool[Clip] = field(default_factory=Pool)
    empty_clips: Pool[Clip] = field(default_factory=Pool)
    empty_photos: Pool[np.ndarray] = field(default_factory=Pool)
    objects: Pool[tuple[np.ndarray, np.ndarray]] = field(default_factory=Pool)
    """Grey pictures and their masks."""

    @property
    def people(self) -> int:
        return len(self.portraits) + len(self.close_ups)


_Entry = tuple[Pool, object]


def load_library(items: Sequence[Item], workers: Workers) -> Library:
    library = Library()

    def load(index: int, _: object) -> list[_Entry]:
        return list(_entries(library, items[index]))

    loaded = workers.each("Loading pictures", load, len(items), np.random.default_rng(0))
    for item, entries in zip(items, loaded, strict=True):
        for pool, thing in entries:
            pool.add(thing, item, thing.weight if isinstance(thing, Portrait) else 1.0)
    return library


def _entries(library: Library, item: Item) -> Iterator[_Entry]:
    if item.kind == "photo" and item.face_free:
        yield _empty_photo(library, read_photo(item.path, colour=True))
    elif item.kind == "photo":
        yield from _photo_entries(library, read_photo(item.path), item.labels.faces[None])
    elif item.kind == "video":
        clip = _load_clip(item)
        if len(clip.images) > 1:
            yield library.empty_clips if item.face_free else library.face_clips, clip
        for index in np.unique(np.linspace(0, len(clip.images) - 1, PORTRAITS_PER_CLIP) // 1):
            if (faces := clip.faces[int(index)]) is not None:
                yield from _portraits(library, clip.images[int(index)], faces)


def _empty_photo(library: Library, colour: np.ndarray) -> _Entry:
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    if max(grey.shape) > OBJECT_PHOTO_SIDE:
        return library.empty_photos, _shrink(grey, np.inf)[0]
    redness = cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb)[..., 1]
    return library.objects, (grey, cv2.threshold(redness, 0, 255, cv2.THRESH_OTSU)[1])


def _photo_entries(library: Library, image: np.ndarray, faces: np.ndarray) -> Iterator[_Entry]:
    if len(faces) == 1 and max(image.shape) < CLOSE_UP_FACES * faces[0, 3]:
        if not is_ignored(faces)[0]:
            scaled, matrix = _resize(image, PORTRAIT_FACE / faces[0, 3])
            yield library.close_ups, Portrait(scaled, _placed(faces[0], matrix), alone=True)
        return
    yield from _portraits(library, image, faces)
    if min(image.shape) > 2 * CLOSE_UP_FACES * faces[:, 3].min():
        small, matrix = _shrink(image, np.inf)
        yield library.photos, Photo(small, transform_faces(faces, matrix))


def _shrink(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    return _resize(image, min(scale, CLIP_SIDE / max(image.shape), 1))


def _resize(image: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=method), np.eye(2, 3) * scale


def _load_clip(item: Item) -> Clip:
    heights = np.concatenate([no_faces(), *item.labels.faces.values()])[:, 3]
    scale = CLIP_FACE / np.median(heights) if heights.size else np.inf
    clip = Clip([], [], [])
    for t_us, image, labelled in labelled_frames(item):
        small, matrix = _shrink(image, scale)
        faces = no_faces() if item.face_free else labelled
        clip.times_us.append(t_us)
        clip.images.append(small)
        clip.faces.append(None if faces is None else transform_faces(faces, matrix))
    return clip


def _portraits(library: Library, image: np.ndarray, faces: np.ndarray) -> Iterator[_Entry]:
    # A face that the frame cuts off would be continued by streaks.
    whole = (faces[:, :2] > 0).all(1) & (faces[:, :2] + faces[:, 2:4] < image.shape[::-1]).all(1)
    for face in faces[whole & ~is_ignored(faces) & (faces[:, 3] >= PORTRAIT_FACE / 2)]:
        scaled, matrix = _resize(image, PORTRAIT_FACE / face[3])
        matrix[:, 2] = np.rint(PORTRAIT_CENTRE - (face[:2] + face[2:4] / 2) * matrix[0, 0])
        shift = np.column_stack([np.eye(2), matrix[:, 2]])
        crop = cv2.warpAffine(scaled, shift, PORTRAIT_SIZE, borderMode=cv2.BORDER_REPLICATE)
        yield library.portraits, Portrait(crop, _placed(face, matrix), len(faces) == 1)


def _placed(face: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    placed = transform_faces(face[None], matrix)[0]
    if np.isnan(placed[LANDMARKS]).any():
        placed[LANDMARKS] = np.tile(placed[:2], 5) + np.tile(placed[2:4], 5) * USUAL_LANDMARKS
    return placed
