"""Face labels: CSV files, and the `_bbox.npy` files of Prophesee and FES."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eventface.core.errors import EventfaceError

BOX_COLUMNS = ["x", "y", "w", "h"]
LANDMARK_COLUMNS = [
    f"{point}_{axis}"
    for point in ("right_eye", "left_eye", "nose", "mouth_right", "mouth_left")
    for axis in "xy"
]
KEY_COLUMNS = ("t_us", "since_start_us", "frame", "image")
LANDMARKS = slice(len(BOX_COLUMNS), len(BOX_COLUMNS) + len(LANDMARK_COLUMNS))
PERSON, IGNORE = LANDMARKS.stop, LANDMARKS.stop + 1
FACE_VALUES = IGNORE + 1
"""A labelled face is its box, five landmarks, a person's number, and 1 to ignore it; or NaN."""
RESULT_COLUMNS = {"branch", "track_id", "score"}
RESULTS_MARK = b"# eventface\n"
"""Ends the header of a .npy of results, where numpy takes it for a comment."""
_FLAGS = {"": 0, "0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
_FAULTS = (OSError, ValueError, EOFError, csv.Error)


def no_faces() -> np.ndarray:
    return np.empty((0, FACE_VALUES))


def is_ignored(faces: np.ndarray) -> np.ndarray:
    """Such a face is neither a miss, a false alarm nor background."""
    return faces[:, IGNORE] == 1


@dataclass(frozen=True)
class Labels:
    key: str | None
    """The column that says when or where a row applies. A single photo needs none."""
    faces: dict
    """Key to [face, value]. Absent keys are unlabelled."""
    path: Path | None = None
    names: tuple[str, ...] = ()
    """What the file calls the persons 1, 2 and so on."""

    @property
    def people(self) -> set[str]:
        numbers = np.vstack([no_faces(), *self.faces.values()])[:, PERSON]
        return {name for number, name in enumerate(self.names, 1) if number in numbers}


def transform_faces(faces: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a 2x3 affine map. The new box bounds the ellipse that the old one held."""
    linear, shift = matrix[:, :2], matrix[:, 2]
    centres = (faces[:, :2] + faces[:, 2:4] / 2) @ linear.T + shift
    extents = np.sqrt(faces[:, 2:4] ** 2 @ (linear**2).T)
    landmarks = faces[:, LANDMARKS].reshape(-1, 5, 2) @ linear.T + shift
    return np.hstack([centres - extents / 2, extents, landmarks.reshape(-1, 10), faces[:, PERSON:]])


def label_candidates(path: Path) -> list[Path]:
    """The files beside a recording, video or photo that are named like its labels, best first."""
    stem = path.stem.removesuffix("_td")
    names = (f"{path.stem}.labels.csv", f"{path.stem}.csv", f"{stem}_bbox.npy")
    return [path.with_name(name) for name in names if path.with_name(name).is_file()]


def holds_results(path: Path) -> bool:
    """Whether eventface wrote these boxes. As NAME.labels.csv, the user has adopted them."""
    if path.name.endswith(".labels.csv"):
        return False
    with suppress(*_FAULTS):
        if path.suffix == ".csv":
            return set(_find_header(_lines(path))[2]) >= RESULT_COLUMNS
        if path.suffix == ".npy":
            with path.open("rb") as file:
                return RESULTS_MARK in file.read(1024) or _is_rounded_as_results(np.load(path))
    return False


def holds_labels(path: Path) -> bool:
    """Whether it is meant as labels, even if a row of it is wrong."""
    with suppress(*_FAULTS):
        if path.suffix == ".csv" and _find_header(_lines(path)):
            return not holds_results(path)
    return path.name.endswith("_bbox.npy") and not holds_results(path)


def _is_rounded_as_results(table: np.ndarray) -> bool:
    """Those of version 0.1 carry no mark, but have scores, ids from 1, and these decimals."""
    decimals = dict.fromkeys(BOX_COLUMNS, 1) | {"class_confidence": 3}
    return (
        {"track_id", *decimals} <= set(table.dtype.names or ())
        and np.unique(table["class_confidence"]).size > 1
        and bool((table["track_id"] > 0).all())
        and all(
            np.array_equal(table[name], table[name].astype(float).round(places).astype("f4"))
            for name, places in decimals.items()
        )
    )


def labels_path_for(recording: Path) -> Path:
    """Not NAME.csv, which may hold the labels of NAME.mp4, or detections."""
    return recording.with_suffix(".labels.csv")


def read_labels(path: Path) -> Labels:
    people: dict[str, int] = {}
    try:
        key, rows = _read_bbox_npy(path) if path.suffix == ".npy" else _read_csv(path, people)
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise EventfaceError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise EventfaceError(f"{path}: {error}") from error
    grouped: dict = {}
    for when, values in rows:
        grouped.setdefault(when, []).extend(values)
    faces = {when: np.reshape(values, (-1, FACE_VALUES)) for when, values in grouped.items()}
    return Labels(key, faces, path, tuple(people))


def write_labels(path: Path, faces: dict[int, np.ndarray]) -> None:
    """With the columns `person` and `ignore` only where a face needs them."""
    table = np.vstack([no_faces(), *faces.values()])
    optional = {"person": PERSON, "ignore": IGNORE}
    optional = {name: index for name, index in optional.items() if (table[:, index] > 0).any()}

    def cell(value: float, decimals: int) -> str:
        return "" if np.isnan(value) else f"{value:.{decimals}f}"

    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["t_us", *BOX_COLUMNS, *LANDMARK_COLUMNS, *optional])
        for t_us, present in faces.items():
            for face in present if len(present) else [np.full(FACE_VALUES, np.nan)]:
                geometry = [cell(value, 1) for value in face[:PERSON]]
                writer.writerow([t_us, *geometry, *(cell(face[i], 0) for i in optional.values())])


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").splitlines()


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line's index, its delimiter and its names. Titles may stand above it."""
    for number, line in enumerate(lines):
        delimiter = max(",;\t", key=line.count)
        header = [
            "_".join(name.lower().split()) for name in next(csv.reader([line], delimiter=delimiter))
        ]
        if set(BOX_COLUMNS) <= set(header):
            return number, delimiter, header
    raise ValueError("no header with the columns x, y, w and h")


def _read_csv(path: Path, people: dict[str, int]) -> tuple[str | None, list]:
    """It numbers the `people` as it meets them."""
    lines = _lines(path)
    number, delimiter, header = _find_header(lines)
    key = next((name for name in KEY_COLUMNS if name in header), None)
    rows: list = []
    seen: set[tuple[object, float]] = set()
    reader = csv.reader(lines[number + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        try:
            if any(cells[len(header) :]):
                raise ValueError("more cells than the header has columns")
            if any(cells):
                named = dict(zip(header, cells, strict=False))
                when, values = _parse_row(named, key, delimiter)
                if values and (name := named.get("person")):
                    values[PERSON] = people.setdefault(_plain(name), len(people) + 1)
                    if (when, values[PERSON]) in seen:
                        raise ValueError(f"person {name!r} is labelled twice at once")
                    seen.add((when, values[PERSON]))
                rows.append((when, values))
        except ValueError as error:
            raise ValueError(f"line {number + 1 + reader.line_num}: {error}") from error
    return key, rows


def _plain(text: str) -> str:
    """A column of whole numbers with gaps is often saved as 1.0, or 1,0."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


def _parse_row(cells: dict[str, str], key: str | None, delimiter: str) -> tuple[object, list]:
    def number(column: str) -> float:
        text = cells.get(column) or "nan"
        try:
            return float(text if delimiter == "," else text.replace(",", "."))
        except ValueError:
            raise ValueError(f"{column} is {text!r}, not a number") from None

    when: object = None if key is None else cells.get(key, "")
    if key not in (None, "image"):
        # Spreadsheets round epoch microseconds to 1.60512E+15, and may write 20000 as 20.000.
        if not number(key).is_integer() or re.search(r"[eE]|[.,]\d{3}$", cells[key]):
            raise ValueError(f"{key} is {when!r}, not a whole number written in full")
        when = int(number(key))
    values = [number(column) for column in BOX_COLUMNS + LANDMARK_COLUMNS]
    if np.isnan(values[:4]).all():
        return when, []
    if not np.isfinite(values[:4]).all() or min(values[2:4]) <= 0:
        raise ValueError("a box needs x, y, and a positive w and h")
    flag = _plain(cells.get("ignore", "")).lower()
    if flag not in _FLAGS:
        raise ValueError(f"ignore is {flag!r}, not 0 or 1")
    return when, [*values, np.nan, _FLAGS[flag]]


def _read_bbox_npy(path: Path) -> tuple[str, list]:
    table = np.load(path, allow_pickle=False)
    names = table.dtype.names or ()
    time_field = "t" if "t" in names else "ts"
    if missing := [name for name in (time_field, *BOX_COLUMNS) if name not in names]:
        raise ValueError(f"no field named {', '.join(missing)}")
    rows = [
        _parse_row({"t": str(int(row[time_field]))} | {n: str(row[n]) for n in "xywh"}, "t", ",")
        for row in table
    ]
    return "t_us", rows
