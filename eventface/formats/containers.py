"""Whether a video file is as long as its container says. FFmpeg ends at a cut without an error."""

import struct
from collections.abc import Callable
from typing import BinaryIO

_MP4_BOXES = {
    b"ftyp",
    b"free",
    b"skip",
    b"wide",
    b"uuid",
    b"moov",
    b"mdat",
    b"moof",
    b"sidx",
    b"styp",
}
# MPEG-TS packets, plain or after a time code as in .m2ts, and where their sync byte lies.
_TS_PACKETS, _TS_SYNC = ((188, 0), (192, 4)), 0x47


def stated_length(file: BinaryIO, container: str, length: int) -> int:
    """The fewest bytes that the file should have. `container` is FFmpeg's name for its format."""
    if container == "mpegts":
        return _whole_packets(file, length)
    step, position = _STEPS.get(container.partition(",")[0]), 0
    while step and position < length:
        file.seek(position)
        if (size := step(file.read(16).ljust(16, b"\xff"))) is None:
            break
        position += size
    return position


def _whole_packets(file: BinaryIO, length: int) -> int:
    file.seek(0)
    start = file.read(1024)
    for size, at in _TS_PACKETS:
        if set(start[at::size]) == {_TS_SYNC}:
            return -(-length // size) * size
    return 0


def _riff_chunk(head: bytes) -> int | None:
    """A writer that cannot seek back leaves the size at 0 or all ones."""
    name, size = struct.unpack_from("<4sI", head)
    return 8 + size if name == b"RIFF" and 0 < size < 2**32 - 1 else None


def _mp4_box(head: bytes) -> int | None:
    size, name, long_size = struct.unpack(">I4sQ", head)
    size = long_size if size == 1 else size
    return size if name in _MP4_BOXES and size >= 8 else None


def _matroska_element(head: bytes) -> int | None:
    """An element of unknown size, as live recorders write, is stepped into."""
    id_length = 9 - head[0].bit_length()
    size_length = 9 - head[id_length].bit_length()
    if id_length > 4 or size_length > 8:
        return None
    unknown = 2 ** (7 * size_length) - 1
    size = int.from_bytes(head[id_length : id_length + size_length]) & unknown
    return id_length + size_length + (0 if size == unknown else size)


_STEPS: dict[str, Callable[[bytes], int | None]] = {
    "avi": _riff_chunk,
    "mov": _mp4_box,
    "matroska": _matroska_element,
}
