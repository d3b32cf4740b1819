"""Finding labelled recordings, videos and photos under the paths that a user names."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from eventface.errors import EventfaceError
from eventface.labels import Labels, find_labels, read_labels
from eventface.sources import RECORDING_SUFFIXES, is_data_file
from eventface.sources.video import PHOTO_SUFFIXES, VIDEO_SUFFIXES

FACE_FREE_FOLDER = "no_face"
Kind = Literal["recording", "video", "photo"]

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


def find_items(paths: Iterable[str | Path]) -> list[Item]:
    """Every file must have labels, or lie in a `no_face` folder: none is guessed to be empty."""
    items: dict[Path, Item] = {}
    tables: dict[Path, Labels] = {}
    for root in map(Path, paths):
        if not root.exists():
            raise EventfaceError(f"{root}: no such file or folder")
        found = [
            path
            for path in (sorted(root.rglob("*")) if root.is_dir() else [root])
            if path.suffix.lower() in _KINDS and (path == root or is_data_file(path))
        ]
        if not found:
            raise EventfaceError(f"{root}: no recording, video or photo here")
        items |= {
            path.resolve(): _item(path, _KINDS[path.suffix.lower()], tables) for path in found
        }
    return list(items.values())


def footage_item(path: Path) -> Item:
    """A photo, or else a video, with whatever labels it has."""
    kind: Kind = "photo" if path.suffix.lower() in PHOTO_SUFFIXES else "video"
    return _item(path, kind, {}, labels_optional=True)


def _item(
    path: Path, kind: Kind, tables: dict[Path, Labels], labels_optional: bool = False
) -> Item:
    label_file = find_labels(path)
    folder_table = Path(f"{path.absolute().parent}.csv")
    if label_file is None and kind == "photo" and folder_table.is_file():
        label_file = folder_table
    if label_file is None:
        if labels_optional or FACE_FREE_FOLDER in path.absolute().parts:
            return Item(path, kind, Labels(None, {}))
        raise EventfaceError(
            f"{path}: no labels; put them in {path.stem}.labels.csv, "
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
        labels = Labels(None, {None: labels.faces[path.name]})
    return Item(path, kind, labels)
