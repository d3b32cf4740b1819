"""Pictures from video and photo files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from eventface.errors import EventfaceError
from eventface.events.arrays import Size

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg"}
_RATE_WHEN_UNSTATED_HZ = 25
BAR_GREY = 96


def read_photo(path: Path, mode: int = cv2.IMREAD_GRAYSCALE) -> np.ndarray:
    """8 bits deep, turned as its EXIF data says."""
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    image = cv2.imdecode(data, mode) if data.size else None
    if image is None:
        raise EventfaceError(f"{path}: not a picture that can be read")
    return image


def read_video(
    path: Path, pixel_format: str = "gray", advance: Callable[[float], None] = lambda fraction: None
) -> Iterator[tuple[int, np.ndarray]]:
    """Microseconds since the first frame, and the upright 8-bit picture."""
    try:
        # An open file, so that FFmpeg never takes the name for a URL.
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise EventfaceError(f"{path}: holds no video")
            stream = container.streams.video[0]
            period = 1 / float(stream.average_rate or _RATE_WHEN_UNSTATED_HZ)
            first, previous_us = None, -1
            for index, frame in enumerate(container.decode(stream)):
                seconds = index * period if frame.time is None else frame.time
                first = seconds if first is None else first
                previous_us = max(round((seconds - first) * 1e6), previous_us + 1)
                image = np.rot90(frame.to_ndarray(format=pixel_format), round(frame.rotation / 90))
                advance(file.tell() / path.stat().st_size)
                yield previous_us, np.ascontiguousarray(image)
            if first is None:
                raise EventfaceError(f"{path}: holds no frames")
    except av.FFmpegError as error:
        raise EventfaceError(f"{path}: not a video that can be read ({error.strerror})") from error
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error


def scale_to_fit(image: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The scaled picture, and the map that also centres it on the sensor."""
    shape = np.array(image.shape[1::-1])
    scale = min(size / shape)
    fitted = np.maximum(np.rint(shape * scale).astype(int), 1)
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    matrix = np.column_stack([np.diag(fitted / shape), (size - fitted) // 2])
    return cv2.resize(image, tuple(fitted), interpolation=method), matrix


def letterbox(image: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The whole picture between still bars, and the map that put it there."""
    fitted, matrix = scale_to_fit(image, size)
    canvas = np.full((*size[::-1], *image.shape[2:]), BAR_GREY, image.dtype)
    left, top = matrix[:, 2].astype(int)
    canvas[top : top + fitted.shape[0], left : left + fitted.shape[1]] = fitted
    return canvas, matrix
