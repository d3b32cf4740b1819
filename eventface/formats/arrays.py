"""Events saved as arrays: .npy, .npz and HDF5, read a slice at a time."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any, BinaryIO, Protocol

import numpy as np

from eventface.compute.model_file import NUMPY_FAULTS
from eventface.core.damage import DamageLog
from eventface.core.errors import NotEventsError
from eventface.core.events import Events, Size
from eventface.formats.columns import MICROSECONDS_PER_UNIT, ROLES, find_layout, role_of
from eventface.formats.file import EVENTS_PER_PACKET
from eventface.formats.table import TableFile

_MOST_COLUMNS, _WIDEST_RECORD = 16, 1024
_FAULTS = (KeyError, *NUMPY_FAULTS)
_FILTER_NAMES = {32001: "Blosc", 36559: "ECF of Metavision"}
_FACTS = ("t_offset", "width", "height")


class Stored(Protocol):
    """An array that is not in memory, as h5py's datasets are."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: Any) -> np.ndarray: ...


class _StreamedArray:
    """A .npy array, by slices of its longest axis. Mapping it would grow memory as it is read."""

    def __init__(self, opener: Any) -> None:
        self._opener, self._files = opener, [opener()]
        file, formats = self._files[0], np.lib.format
        old = formats.read_magic(file) == (1, 0)
        read_header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        self.shape, fortran, self.dtype = read_header(file)
        self._start = file.tell()
        self._by_column = len(self.shape) == 2 and fortran == (self.shape[0] >= self.shape[1])

    def __getitem__(self, index: Any) -> np.ndarray:
        if not self.shape:
            return self._read(self._files[0], 0, 1)[0]
        transposed = isinstance(index, tuple)
        rows, length = index[1] if transposed else index, self.shape[transposed]
        count, width = min(rows.stop, length) - rows.start, math.prod(self.shape) // max(length, 1)
        if self._by_column:  # Each column has a file of its own, as seeking back in a zip is slow.
            self._files += [self._opener() for _ in range(width - len(self._files))]
            parts = [
                self._read(f, i * length + rows.start, count) for i, f in enumerate(self._files)
            ]
            table = np.stack([part[: min(map(len, parts))] for part in parts], axis=1)
        else:
            flat = self._read(self._files[0], rows.start * width, count * width)
            table = flat[: len(flat) // width * width].reshape(-1, width)
        return table.T if transposed else table

    def _read(self, file: IO[bytes], first: int, count: int) -> np.ndarray:
        file.seek(self._start + first * self.dtype.itemsize)
        data = file.read(count * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype, len(data) // self.dtype.itemsize)


class _ArrayFile(TableFile):
    """One structured array, one table of columns, or an array for each of t, x, y and p."""

    def open_arrays(self, stack: ExitStack) -> dict[str, Stored]:
        raise NotImplementedError

    def stated_size(self, arrays: dict[str, Stored]) -> Size | None:
        width, height = (int(self._fact(arrays, side)) for side in ("width", "height"))
        return (width, height) if width and height else None

    def check_readable(self, array: Stored) -> None:
        """Name the cause if a sound array cannot be read here."""

    def fraction_read(self) -> float:
        return self._done / max(self._count, 1)

    def read_header(self, file: BinaryIO) -> Size | None:
        try:
            with ExitStack() as stack:
                arrays = self.open_arrays(stack)
                self._keys = self._choose(arrays)
                chosen = [arrays[key] for key in self._keys]
                for array in chosen:
                    self.check_readable(array)
                self._done, self._count = 0, max(_length(array) for array in chosen)
                by_key = [_base(key) for key in self._keys] if len(chosen) > 1 else None
                self.layout = find_layout(
                    chosen[0].dtype.names or by_key, _columns(chosen, 0), self.settings
                )
                self._offset_us = self._in_microseconds(self._fact(arrays, "t_offset"))
                return self.stated_size(arrays)
        except _FAULTS as error:
            raise ValueError(f"it is damaged or of another format: {error}") from error

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        try:
            with ExitStack() as stack:
                arrays = self.open_arrays(stack)
                for self._done in range(0, self._count, EVENTS_PER_PACKET):  # noqa: B020
                    columns = _columns([arrays[key] for key in self._keys], self._done)
                    events = self.layout.events(columns)
                    yield events._replace(t_us=events.t_us + self._offset_us)
                    if len(columns[0]) < min(EVENTS_PER_PACKET, self._count - self._done):
                        raise ValueError(f"it is cut short of its {self._count} events")
        except _FAULTS as error:
            raise ValueError(str(error)) from error

    def _fact(self, arrays: dict[str, Stored], name: str) -> float:
        """A single number in the events' own group, or else in the nearest above it; or 0."""
        steps = self._keys[0].split("/")
        for depth in reversed(range(len(steps) + 1)):
            array = arrays.get("/".join([*steps[:depth], name]))
            if array is not None and array.shape in ((), (1,)):
                return np.ravel(array[slice(0, 1) if array.shape else ()])[0].item()
        return 0

    def _in_microseconds(self, offset: float) -> int:
        """An offset is in the times' unit, but a whole one beside seconds is in microseconds."""
        unit = "us" if isinstance(offset, int) and self.layout.unit == "s" else self.layout.unit
        return round(offset * MICROSECONDS_PER_UNIT[unit])

    def _choose(self, arrays: dict[str, Stored]) -> list[str]:
        groups: dict[str, list[str]] = {}
        tables = {}
        for key, array in arrays.items():
            fields = [array.dtype[name] for name in array.dtype.names or ()] or [array.dtype]
            if (
                any(field.kind not in "biuf" for field in fields)
                or not 0 < array.dtype.itemsize <= _WIDEST_RECORD
            ):
                continue
            shape = array.shape
            if array.dtype.names:
                if len(shape) == 1 and (
                    self.settings.columns or set(ROLES) <= set(map(role_of, array.dtype.names))
                ):
                    tables[key] = [key]
            elif (
                len(shape) == 2 and len(ROLES) <= min(shape) <= _MOST_COLUMNS < max(shape)
            ) or shape[1:] == (len(ROLES),):
                tables[key] = [key]
            elif role_of(_base(key)) and len(shape) >= 1 and shape[1:] in ((), (1,)):
                groups.setdefault(key.rpartition("/")[0] or "/", []).append(key)
        choices = {name: keys for name, keys in groups.items() if len(keys) == len(ROLES)}
        named_events = {key: keys for key, keys in tables.items() if "event" in key.lower()}
        choices |= named_events or ({} if choices else tables)
        if not choices:
            some_roles = {role_of(_base(key)) for key in arrays} >= {"t", "p"}
            raise (ValueError if some_roles else NotEventsError)(
                "it holds no numeric table of events, nor an array each for t, x, y and p, "
                f"but {', '.join(list(arrays)[:_MOST_COLUMNS]) or 'nothing'}"
            )
        wanted = self.settings.camera
        chosen = [name for name in choices if wanted is None or wanted in (name, *name.split("/"))]
        if len(chosen) != 1:
            raise ValueError(f"choose its events with --camera, one of: {', '.join(choices)}")
        return choices[chosen[0]]


def _base(key: str) -> str:
    return key.rpartition("/")[2]


def _is_transposed(array: Stored) -> bool:
    return len(array.shape) == 2 and array.shape[1] > _MOST_COLUMNS


def _length(array: Stored) -> int:
    return array.shape[_is_transposed(array)]


def _columns(arrays: list[Stored], first: int) -> list[np.ndarray]:
    rows, columns = slice(first, first + EVENTS_PER_PACKET), []
    for array in arrays:
        part = array[:, rows].T if _is_transposed(array) else array[rows]
        if array.dtype.names:
            columns += [part[name].ravel() for name in array.dtype.names]
        else:
            columns += list(part.T) if part.ndim == 2 else [part]
    return [column[: min(map(len, columns))] for column in columns]


class NpyFile(_ArrayFile):
    def open_arrays(self, stack: ExitStack) -> dict[str, Stored]:
        return {"events": _StreamedArray(lambda: stack.enter_context(self.path.open("rb")))}


class NpzFile(_ArrayFile):
    def open_arrays(self, stack: ExitStack) -> dict[str, Stored]:
        archive = stack.enter_context(zipfile.ZipFile(self.path))
        return {
            name.removesuffix(".npy"): _StreamedArray(
                lambda n=name: stack.enter_context(archive.open(n))
            )
            for name in archive.namelist()
            if name.endswith(".npy")
        }


class Hdf5File(_ArrayFile):
    def open_arrays(self, stack: ExitStack) -> dict[str, Stored]:
        import h5py

        root, arrays = stack.enter_context(h5py.File(self.path, "r")), dict[str, Any]()

        def visit(key: str, node: Any) -> None:
            if isinstance(node, h5py.Dataset) and node.shape is not None:
                arrays[key] = node
            for name in _FACTS:
                if name in node.attrs:
                    arrays[f"{key}/{name}".lstrip("/")] = np.asarray(node.attrs[name])

        visit("", root)
        root.visititems(visit)
        self._attributes = dict(root.attrs)
        return arrays

    def check_readable(self, array: Any) -> None:
        import h5py

        pipeline = array.id.get_create_plist()
        for number, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                known_as = _FILTER_NAMES.get(number) or name.decode(errors="replace")
                raise ValueError(
                    f"it is compressed with the HDF5 plug-in {known_as} (filter {number}), "
                    "which is not read; save it again with gzip, or uncompressed"
                )

    def stated_size(self, arrays: dict[str, Stored]) -> Size | None:
        stated = self._attributes
        if "geometry" in stated:  # Metavision
            width, height = np.asarray(stated["geometry"], str).item().split("x")
        elif "sensor_resolution" in stated:  # event_utils
            height, width = stated["sensor_resolution"]
        else:
            return super().stated_size(arrays)
        return int(width), int(height)
