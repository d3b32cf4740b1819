"""Photo files, and fitting a picture into a size."""

import contextlib
import io
import warnings
from pathlib import Path

import cv2
import numpy as np

from eventface.core.errors import EventfaceError
from eventface.core.events import Size
from eventface.formats.tones import eight_bit

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
MAX_PICTURE_SIDE, MAX_PICTURE_PIXELS = 16_384, 150_000_000
BAR_GREY = 96
_LIMIT = f"the limit of {MAX_PICTURE_SIDE} px a side and {MAX_PICTURE_PIXELS // 10**6} megapixels"


def check_picture_size(path: Path, size: Size) -> None:
    if max(size) > MAX_PICTURE_SIDE or size[0] * size[1] > MAX_PICTURE_PIXELS:
        raise EventfaceError(f"{path}: a picture of {size[0]}x{size[1]} is past {_LIMIT}")


def read_photo(path: Path, *, colour: bool = False) -> np.ndarray:
    """Grey or RGB, 8 bits deep, turned as its EXIF data says."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    _check_header(path, data)
    mode = (cv2.IMREAD_ANYCOLOR if colour else cv2.IMREAD_GRAYSCALE) | cv2.IMREAD_ANYDEPTH
    image = cv2.imdecode(np.frombuffer(data, "u1"), mode) if data else None
    if image is None:
        raise EventfaceError(f"{path}: not a picture that can be read")
    image = eight_bit(image)
    if not colour:
        return image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)


def _check_header(path: Path, data: bytes) -> None:
    """OpenCV cannot give a size without decoding. Pillow can, but knows fewer deep formats."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(OSError, ValueError):
            check_picture_size(path, Image.open(io.BytesIO(data)).size)
    except Image.DecompressionBombError as error:
        raise EventfaceError(f"{path}: the picture is past {_LIMIT}") from error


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
