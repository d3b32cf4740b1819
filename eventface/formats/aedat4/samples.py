"""IMU readings and triggers, as the packets of DV hold them: a list of small tables."""

import numpy as np

from eventface.core.results import Samples
from eventface.formats.aedat4.dv_format import IMU, LIST_START, TRIGGERS, pack_list, packet_table

_IMU_VALUES = (
    "temperature",
    *(f"{sensor}_{axis}" for sensor in ("accel", "gyro", "magnet") for axis in "xyz"),
)
ROWS = {
    IMU: np.dtype([("t_us", "<i8"), *((name, "<f4") for name in _IMU_VALUES)]),
    TRIGGERS: np.dtype([("t_us", "<i8"), ("type", "i1")], align=True),
}
"""The fields of each kind, in the order of its table."""
_CODES = {"<i8": "q", "<f4": "f", "|i1": "b"}


def parse_samples(kind: str, data: bytes) -> Samples:
    row = ROWS[kind]
    codes = [_CODES[row[name].str] for name in row.names or ()]
    tables = packet_table(data, kind).tables(0)
    rows = [tuple(map(table.scalar, range(len(codes)), codes, strict=True)) for table in tables]
    return Samples(kind, np.array(rows, row))


def pack_samples(samples: Samples) -> bytes:
    """The offsets of the elements, one list of fields that they share, and then the elements."""
    rows, row = samples.rows, ROWS[samples.kind]
    element = np.dtype([("to_fields", "<i4"), ("padding", "V4"), ("row", row)])
    places = [element.itemsize - row.itemsize + field[1] for field in (row.fields or {}).values()]
    fields = np.array([4 + 2 * len(places), element.itemsize, *places], "<u2").tobytes()
    fields += bytes(-(LIST_START + 4 * rows.size + len(fields)) % 8)
    index, elements = np.arange(rows.size), np.zeros(rows.size, element)
    elements["row"], elements["to_fields"] = rows, len(fields) + index * element.itemsize
    offsets = 4 * (rows.size - index) + elements["to_fields"]
    body = offsets.astype("<u4").tobytes() + fields + elements.tobytes()
    return pack_list(samples.kind, rows.size, body)
