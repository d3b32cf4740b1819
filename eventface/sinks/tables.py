"""Prophesee's `_bbox.npy` and COCO JSON. Both are kept whole after every write."""

import io
import json
import struct
import tempfile
from typing import BinaryIO

import numpy as np

from eventface.core.results import Result
from eventface.formats.labels import RESULTS_MARK
from eventface.sinks import StreamInfo

BBOX_DTYPE = np.dtype(
    {
        "names": ["t", "x", "y", "w", "h", "class_id", "track_id", "class_confidence"],
        "formats": ["<i8", "<f4", "<f4", "<f4", "<f4", "<u4", "<u4", "<f4"],
        "itemsize": 40,
    }
)
_IMAGE = struct.Struct("<q?")


class BboxSink:
    """Its times are those that Prophesee's tools give the same events."""

    def __init__(self, file: BinaryIO, info: StreamInfo) -> None:
        self._file, self._count, self._zero_us = file, 0, info.metavision_zero_us
        self._write_header()

    def write(self, result: Result) -> None:
        if result.faces:
            rows = np.zeros(len(result.faces), BBOX_DTYPE)
            t_us = result.t_us - self._zero_us
            rows[:] = [(t_us, f.x, f.y, f.w, f.h, 0, f.track_id, f.score) for f in result.faces]
            self._file.write(rows.tobytes())
            self._count += len(rows)
            self._write_header()

    def close(self) -> None:
        self._file.close()

    def _write_header(self) -> None:
        """numpy pads the header, so that it keeps its length as the count grows."""
        header = {"descr": BBOX_DTYPE.descr, "fortran_order": False, "shape": (self._count,)}
        np.lib.format.write_array_header_1_0(text := io.BytesIO(), header)
        self._file.seek(0)
        self._file.write(text.getvalue()[: -len(RESULTS_MARK)] + RESULTS_MARK)
        self._file.seek(0, 2)


class CocoSink:
    """Each window or frame is an image. Their list is filled in on closing."""

    _UNFINISHED = b'\n], "images": []}\n'

    def __init__(self, file: BinaryIO, info: StreamInfo) -> None:
        self._file, self._size = file, info.size
        self._images = tempfile.TemporaryFile()  # noqa: SIM115
        self._image_id = self._annotation_id = 0
        self._append('{"info": {}, "categories": [{"id": 1, "name": "face"}], "annotations": [')

    def write(self, result: Result) -> None:
        self._image_id += 1
        self._images.write(_IMAGE.pack(result.t_us, result.branch == "frames"))
        for face in result.faces:
            self._annotation_id += 1
            annotation = {
                "id": self._annotation_id,
                "image_id": self._image_id,
                "category_id": 1,
                "bbox": [face.x, face.y, face.w, face.h],
                "area": round(face.w * face.h, 2),
                "iscrowd": 0,
                "score": face.score,
                "track_id": face.track_id,
                "t_us": result.t_us,
            }
            self._append(f"{',' * (self._annotation_id > 1)}\n{json.dumps(annotation)}")

    def close(self) -> None:
        with self._file, self._images:
            self._images.seek(0)
            self._file.write(b'\n], "images": [')
            for number in range(1, self._image_id + 1):
                t_us, is_frame = _IMAGE.unpack(self._images.read(_IMAGE.size))
                branch = "frames" if is_frame else "events"
                image = {
                    "id": number,
                    "file_name": f"{branch}_{t_us}",
                    "t_us": t_us,
                    "branch": branch,
                }
                image |= {"width": self._size[0], "height": self._size[1]}
                self._file.write(f"{',' * (number > 1)}\n{json.dumps(image)}".encode())
            self._file.write(b"]}\n")

    def _append(self, text: str) -> None:
        self._file.write(text.encode() + self._UNFINISHED)
        self._file.flush()
        self._file.seek(-len(self._UNFINISHED), 1)
