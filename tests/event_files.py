"""The same events saved in each format, by its own library where one writes it."""

import struct

import faery
import h5py
import numpy as np
from helpers import write_aedat4

from eventface.core.events import select

PACKET = 500


def structured(events, names=("t", "x", "y", "p")):
    table = np.zeros(len(events.t_us), list(zip(names, ("<i8", "<u2", "<u2", "i1"), strict=True)))
    for name, column in zip(names, events, strict=True):
        table[name] = column
    return table


def with_faery(version=None):
    def write(path, events, size):
        table = structured(events).astype(faery.EVENTS_DTYPE)
        stream = faery.events_stream_from_array(table, dimensions=size)
        stream.to_file(path, zero_t0=False, version=version)

    return write


def aedat2(path, events, size):
    x, y = size[0] - 1 - events.x.astype("i8"), size[1] - 1 - events.y.astype("i8")
    if size == (128, 128):
        chip, address, other = (
            "ch.unizh.ini.jaer.chip.retina.DVS128",
            y << 8 | x << 1 | ~events.on,
            0x8000,
        )
    else:
        chip, address = (
            "eu.seebetter.ini.chips.davis.Davis346B",
            y << 22 | x << 12 | events.on * 2048,
        )
        other = 0x80000C00  # an IMU sample
    records = np.column_stack([address, events.t_us])
    extras = np.arange(50, len(records), 50)
    records = np.insert(
        records, extras, np.column_stack([[other] * len(extras), events.t_us[extras]]), 0
    )
    path.write_bytes(
        f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode() + records.astype(">u4").tobytes()
    )


def aedat3(path, events, size):
    data = b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS346B\r\n#!END-HEADER\r\n"
    for first in range(0, len(events.t_us), PACKET):
        t_us, x, y, on = select(events, slice(first, first + PACKET))
        data += struct.pack("<hhiiiiii", 1, 1, 8, 4, 0, *[len(x)] * 3)
        data += np.column_stack([x << 17 | y << 2 | on * 2 | 1, t_us]).astype("<u4").tobytes()
        data += struct.pack("<hhiiiiii", 3, 1, 36, 4, 0, 1, 1, 1) + b"\x01" * 36  # an IMU sample
    path.write_bytes(data)


def ncaltech(path, events, size):
    t_us = events.t_us
    columns = [events.x, events.y, events.on * 128 | t_us >> 16, t_us >> 8 & 255, t_us & 255]
    np.column_stack(columns).astype("u1").tofile(path)


def hdf5(arrays):
    def write(path, events, size):
        with h5py.File(path, "w") as file:
            for name, values in arrays(events).items():
                file[name] = values

    return write


def text(header, row, encoding="utf-8"):
    def write(path, events, size):
        rows = (
            row(*event) for event in zip(*(c.astype("i8").tolist() for c in events), strict=True)
        )
        path.write_bytes((header + "".join(rows)).encode(encoding))

    return write


def table(events, order):
    t_us, x, y, on = events
    columns = {"t": t_us, "s": t_us / 1e6, "x": x, "y": y, "p": on, "P": on * 2 - 1}
    return np.column_stack([columns[name] for name in order])


BINARY = {
    "lz4.aedat4": lambda path, events, size: write_aedat4(path, events, size, "LZ4", PACKET),
    "zstd.aedat4": lambda path, events, size: write_aedat4(path, events, size, "ZSTD", PACKET),
    "none.aedat4": lambda path, events, size: write_aedat4(path, events, size, "NONE", PACKET),
    "2.aedat": aedat2,
    "3.aedat": aedat3,
    "evt2.raw": with_faery("evt2"),
    "evt3.raw": with_faery("evt3"),
    "a.dat": with_faery("dat2"),
    "a.es": with_faery(),
    "structured.npy": lambda path, events, size: np.save(path, structured(events)),
    "columns.npz": lambda path, e, size: np.savez_compressed(path, t=e.t_us, x=e.x, y=e.y, p=e.on),
    "metavision.h5": hdf5(lambda events: {"CD/events": structured(events)}),
}
OTHERS = {
    "dv.npy": lambda path, e, size: np.save(
        path, structured(e, ("timestamp", "x", "y", "polarity"))
    ),
    "xytp.npy": lambda path, events, size: np.save(path, table(events, "xysP")),
    "rows.npy": lambda path, events, size: np.save(path, table(events, "txyp").T.copy()),
    "fortran.npy": lambda path, e, size: np.save(path, np.asfortranarray(table(e, "txyp"))),
    "table.npz": lambda path, e, size: np.savez(
        path, events=table(e, "xytp"), width=346, height=260
    ),
    "mvsec.hdf5": hdf5(lambda events: {"davis/left/events": table(events, "xysP")}),
    "dsec.h5": hdf5(
        lambda e: {
            "events/t": e.t_us - 3,
            "events/x": e.x,
            "events/y": e.y,
            "events/p": e.on,
            "t_offset": 3,
        }
    ),
    "seconds.txt": text("", lambda t, x, y, p: f"{t / 1e6:.9f} {x} {y} {p}\n"),
    "rpg.txt": text("346 260\n", lambda t, x, y, p: f"{t / 1e6:.6f} {x} {y} {2 * p - 1}\n"),
    "comment.txt": text("# x y p t\n", lambda t, x, y, p: f"{x}\t{y}\t{p}\t{t}\n"),
    "metavision.csv": text("", lambda t, x, y, p: f"{x},{y},{p},{t}\n"),
    "named.csv": text(
        "Polarity,Y,X,Timestamp (ms)\n", lambda t, x, y, p: f"{p},{y},{x},{t / 1e3}\n"
    ),
    "notes.csv": text("t,note,x,y,p\n", lambda t, x, y, p: f"{t},fine,{x},{y},{p}\n"),
    "pandas.csv": text(",t,x,y,on\n", lambda t, x, y, p: f"7,{t},{x},{y},{bool(p)}\n"),
    "spreadsheet.csv": text(
        'Lab events;;;\r\n\r\n"t";"x";"y";"p"\r\n',
        lambda t, x, y, p: f"{t / 1e6:.6f};{x};{y};{p};\r\n".replace(".", ","),
        "utf-8-sig",
    ),
}
