"""AEDAT 2.0, which jAER saves, and AEDAT 3.1, which cAER saves."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from eventface.events.arrays import Events, Size, as_events
from eventface.sources.damage import DamageLog
from eventface.sources.dv_format import MAX_PACKET_BYTES
from eventface.sources.file import (
    EVENTS_PER_PACKET,
    EventFile,
    Unwrapper,
    read_comment_lines,
    read_records,
)

CHIP_SIZES = {
    "dvs128": (128, 128),
    "tmpdiff128": (128, 128),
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


def _chip(lines: list[str], prefix: str) -> str | None:
    named = " ".join(line.lower() for line in lines if line.startswith(prefix))
    return next((chip for chip in CHIP_SIZES if chip in named), None)


class Aedat2File(EventFile):
    """jAER counts y from the bottom and stores x mirrored; both are undone here."""

    def read_header(self, file: BinaryIO) -> Size | None:
        chip = _chip(read_comment_lines(file, b"#", "End Of ASCII Header"), "AEChip")
        start = file.tell()
        data = file.read(EVENTS_PER_PACKET * _RECORD_2.itemsize)
        file.seek(start)
        addresses = np.frombuffer(data, _RECORD_2, len(data) // _RECORD_2.itemsize)["address"]
        if chip is None and addresses.size and np.mean(addresses < 2**16) > 0.9:
            chip = "dvs128"  # Old files name no chip, and only this one has 16-bit addresses.
        if chip is None and self.settings.size is None:
            raise ValueError("its header names no known chip; for a DAVIS, give --size")
        self._is_dvs128 = chip in ("dvs128", "tmpdiff128")
        return CHIP_SIZES[chip] if chip else None

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        unwrap = Unwrapper()
        for records in read_records(file, _RECORD_2, damage):
            # The other records are frame samples, IMU samples and external triggers.
            records = records[records["address"] & (0x8000 if self._is_dvs128 else 0x80000400) == 0]
            address = records["address"].astype(np.int32)
            if self._is_dvs128:
                x, y, on = address >> 1 & 0x7F, address >> 8, ~address & 1
            else:
                x, y, on = address >> 12 & 0x3FF, address >> 22, address >> 11 & 1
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
