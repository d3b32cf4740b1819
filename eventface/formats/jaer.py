"""AEDAT 2.0, which jAER saves, and AEDAT 3.1, which cAER saves."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size, as_events
from eventface.formats.aedat4.dv_format import MAX_PACKET_BYTES
from eventface.formats.file import (
    EventFile,
    Unwrapper,
    read_comment_lines,
    read_records,
)

CHIP_SIZES = {
    "dvs128": (128, 128),
    "tmpdiff128": (128, 128),
    "dvs640": (640, 480),
    "davis128": (128, 128),
    "davis208": (208, 192),
    "davis240": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_RECORD_2 = np.dtype([("address", ">u4"), ("t", ">u4")])
_RECORD_3 = np.dtype([("data", "<u4"), ("t", "<i4")])
_PACKET_3 = struct.Struct("<hhiiiiii")
_POLARITY_PACKET = 1
_RECORDS_SURVEYED = 2**20
# Several DAVIS in one file are numbered in these bits of an address.
_CAMERA_BITS = 0xF


class _Addresses(NamedTuple):
    """How a chip packs an event. Records with any of `others` are frames, IMU or triggers."""

    others: int
    x_shift: int
    x_mask: int
    y_shift: int
    polarity_bit: int
    on: int


_DAVIS = _Addresses(0x80000400, 12, 0x3FF, 22, 11, 1)
_DVS128 = _Addresses(0x8000, 1, 0x7F, 8, 0, 0)
_DVS640 = _Addresses(0x80000000, 1, 0x3FF, 11, 0, 1)
_ADDRESSES = {"dvs128": _DVS128, "tmpdiff128": _DVS128, "dvs640": _DVS640}


def _chip(lines: list[str], prefix: str) -> str | None:
    named = " ".join(line.lower() for line in lines if line.startswith(prefix))
    return next((chip for chip in CHIP_SIZES if chip in named), None)


class Aedat2File(EventFile):
    """jAER counts y from the bottom and stores x mirrored; both are undone here."""

    def read_header(self, file: BinaryIO) -> Size | None:
        lines = read_comment_lines(file, b"#", "End Of ASCII Header")
        chip, start = _chip(lines, "AEChip"), file.tell()
        data = file.read(_RECORDS_SURVEYED * _RECORD_2.itemsize)
        file.seek(start)
        addresses = np.frombuffer(data, _RECORD_2, len(data) // _RECORD_2.itemsize)["address"]
        if chip is None and addresses.size:
            # Many files name no chip, but the width of their addresses tells these from a DAVIS.
            widths = {"dvs128": 2**16, "dvs640": 2**20}
            chip = next((c for c, end in widths.items() if np.mean(addresses < end) > 0.9), None)
        if chip is None and self.settings.size is None:
            raise ValueError("its header names no known chip; for a DAVIS, give --size")
        self._addresses = _ADDRESSES.get(chip or "", _DAVIS)
        has_several = any(line.startswith("AEChip") and "multi" in line.lower() for line in lines)
        is_numbered = has_several and self._addresses is _DAVIS
        self._camera = self._choose_camera(addresses) if is_numbered else None
        self.simulated = any(re.search(r"created by .*\bv2e\b", line) for line in lines)
        return CHIP_SIZES[chip] if chip else None

    def _choose_camera(self, addresses: np.ndarray) -> int:
        counts = np.bincount(addresses[addresses & _DAVIS.others == 0] & _CAMERA_BITS)
        cameras = [str(number) for number in np.flatnonzero(counts > counts.sum() / 1000)]
        if self.settings.camera not in cameras:
            raise ValueError(f"choose its events with --camera, one of: {', '.join(cameras)}")
        return int(self.settings.camera)

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        unwrap, layout = Unwrapper(), self._addresses
        for records in read_records(file, _RECORD_2, damage):
            records = records[records["address"] & layout.others == 0]
            if self._camera is not None:
                records = records[records["address"] & _CAMERA_BITS == self._camera]
            address = records["address"].astype(np.int32)
            x, y = address >> layout.x_shift & layout.x_mask, address >> layout.y_shift
            on = address >> layout.polarity_bit & 1 == layout.on
            yield as_events((unwrap(records["t"]), self.size[0] - 1 - x, self.size[1] - 1 - y, on))


class Aedat3File(EventFile):
    def read_header(self, file: BinaryIO) -> Size | None:
        lines = read_comment_lines(file, b"#", "!END-HEADER")
        if lines[-1:] != ["!END-HEADER"]:
            raise ValueError("its header is damaged or cut short")
        if any(line.startswith("Format:") and line.split()[-1] != "RAW" for line in lines):
            raise ValueError("only the RAW format of AEDAT 3.1 is read")
        sources = [m for line in lines if (m := re.match(r"Source (\d+): (.*)", line))]
        chosen = [m for m in sources if self.settings.camera in (None, m[1], m[2])]
        if not sources:
            raise ValueError("its header names no source")
        if len(chosen) != 1:
            choices = ", ".join(f"{m[1]} ({m[2]})" for m in sources)
            raise ValueError(f"choose its events with --camera, one of: {choices}")
        self._source_id, chip = int(chosen[0][1]), _chip([chosen[0][2]], "")
        return CHIP_SIZES[chip] if chip else None

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        while head := file.read(_PACKET_3.size):
            place = f"the packet at byte {file.tell() - len(head)}"
            if len(head) < _PACKET_3.size:
                raise ValueError(f"{place} is cut short")
            kind, source, size, _, overflow, capacity, count, _ = _PACKET_3.unpack(head)
            length = size * capacity
            if size <= 0 or not 0 <= count <= capacity or length > MAX_PACKET_BYTES:
                raise ValueError(f"{place} has an impossible length")
            data = file.read(length)
            if (kind, source, size) == (_POLARITY_PACKET, self._source_id, _RECORD_3.itemsize):
                records = np.frombuffer(data, _RECORD_3, min(count, len(data) // size))
                records = records[records["data"] & 1 == 1]
                bits, t_us = records["data"], records["t"].astype(np.int64) + (overflow << 31)
                yield as_events((t_us, bits >> 17, bits >> 2 & 0x7FFF, bits & 2))
            if len(data) < length:
                raise ValueError(f"{place} is cut short")
