"""Finding labelled recordings, videos and photos under the paths that a user names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError
from eventface.formats import RECORDING_SUFFIXES
from eventface.formats.labels import (
    Labels,
    holds_results,
    label_candidates,
    read_labels,
    transform_faces,
)
from eventface.formats.pictures import PHOTO_SUFFIXES
from eventface.formats.video import VIDEO_SUFFIXES, pixel_stretch, read_video
from eventface.sources.discovery import TEXT_SUFFIXES, walk_files, why_no_recording

FACE_FREE_FOLDER = "no_face"
Kind = Literal["recording", "video", "photo"]
Paths = str | Path | Iterable[str | Path]

_SUFFIXES: dict[Kind, set[str]] = {
    "recording": RECORDING_SUFFIXES,
    "video": VIDEO_SUFFIXES,
    "photo": PHOTO_SUFFIXES,
}
_KINDS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes}
_KEYS = {"recording": ("t_us", "since_start_us"), "video": ("frame",), "photo": (None, "image")}


@dataclass(frozen=True)
class Item:
    path: Path
    kind: Kind
    labels: Labels
    """A photo's faces are under the key None."""

    @property
    def face_free(self) -> bool:
        return not any(len(faces) for faces in self.labels.faces.values())


def find_items(paths: Paths) -> list[Item]:
    """Every file must have labels, or lie in a `no_face` folder: none is guessed to be empty."""
    items: dict[Path, Item] = {}
    tables: dict[Path, Labels] = {}
    for root in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        if not root.exists():
            raise EventfaceError(f"{root}: no such file or folder")
        found = [
            path
            for path in (sorted(walk_files(root)) if root.is_dir() else [root])
            if path.suffix.lower() in _KINDS and (path == root or _is_data(path))
        ]
        if not found:
            raise EventfaceError(f"{root}: no recording, video or photo here")
        items |= {
            path.resolve(): _item(path, _KINDS[path.suffix.lower()], tables) for path in found
        }
    return list(items.values())


def _is_data(path: Path) -> bool:
    """A binary file with labels is meant as data, and opening it will say what is wrong."""
    suffix = path.suffix.lower()
    if path.name.endswith(".labels.png"):  # The sheet that `label` writes.
        return False
    if suffix not in RECORDING_SUFFIXES or (suffix not in TEXT_SUFFIXES and label_candidates(path)):
        return True
    return why_no_recording(path) is None


def labelled_frames(
    item: Item, damage: DamageLog | None = None, pixel_format: str = "gray"
) -> Iterator[tuple[int, np.ndarray, np.ndarray | None]]:
    """A video's times, pictures and faces. Labels count its pixels as they are stored."""
    labels, count = item.labels, 0
    stretch = np.eye(2, 3) * pixel_stretch(item.path)[:, None]
    # After a lost frame, labels would fall on the wrong pictures, so damage is then an error.
    for count, (t_us, image) in enumerate(
        read_video(item.path, pixel_format, damage=None if labels.faces else damage), 1
    ):
        faces = labels.faces.get(count - 1)
        yield t_us, image, None if faces is None else transform_faces(faces, stretch)
    if labels.faces and not any(0 <= index < count for index in labels.faces):
        raise EventfaceError(
            f"{labels.path}: its frames, {min(labels.faces)} to {max(labels.faces)}, all lie "
            f"outside {item.path.name}, which has {count}"
        )


def footage_item(path: Path) -> Item:
    """A photo, or else a video, with whatever labels it has."""
    kind: Kind = "photo" if path.suffix.lower() in PHOTO_SUFFIXES else "video"
    return _item(path, kind, {}, labels_optional=True)


def _item(
    path: Path, kind: Kind, tables: dict[Path, Labels], labels_optional: bool = False
) -> Item:
    candidates, folder_table = label_candidates(path), Path(f"{path.absolute().parent}.csv")
    candidates += [folder_table] if kind == "photo" and folder_table.is_file() else []
    label_file = next((c for c in candidates if c in tables or not holds_results(c)), None)
    if label_file is None:
        if labels_optional or FACE_FREE_FOLDER in path.absolute().parts:
            return Item(path, kind, Labels(None, {}))
        found = "".join(f", as {file.name} holds results of eventface" for file in candidates[:1])
        raise EventfaceError(
            f"{path}: no labels{found}; put them in {path.stem}.labels.csv, "
            f"or move the file into a folder named {FACE_FREE_FOLDER}"
        )
    if label_file not in tables:
        tables[label_file] = read_labels(label_file)
    labels = tables[label_file]
    if labels.faces and labels.key not in _KEYS[kind]:
        wanted = " or ".join(key for key in _KEYS[kind] if key)
        raise EventfaceError(f"{label_file}: the labels of a {kind} need a column named {wanted}")
    if labels.key == "image":
        if path.name not in labels.faces:
            raise EventfaceError(f"{label_file}: no row for {path.name}")
        labels = Labels(None, {None: labels.faces[path.name]}, label_file, labels.names)
    return Item(path, kind, labels)
