"""Boxes and ids drawn on a picture."""

from collections.abc import Iterable

import cv2
import numpy as np

from eventface.core.results import Face

# Okabe and Ito's palette, which colour-blind people can tell apart. RGB.
COLOURS = ((240, 228, 66), (86, 180, 233), (230, 159, 0), (0, 200, 140), (204, 121, 167))
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.5


def annotate(picture: np.ndarray, faces: Iterable[Face], zoom: int, caption: str) -> np.ndarray:
    """An RGB copy of a picture, enlarged `zoom` times."""
    canvas = cv2.resize(picture, None, fx=zoom, fy=zoom)
    canvas = canvas if canvas.ndim == 3 else cv2.cvtColor(canvas, cv2.COLOR_GRAY2RGB)
    for face in faces:
        colour = COLOURS[(face.track_id - 1) % len(COLOURS)]
        x, y, w, h = (round(value * zoom) for value in (face.x, face.y, face.w, face.h))
        cv2.rectangle(canvas, (x, y), (x + w, y + h), colour, 2)
        tag(canvas, f"#{face.track_id}  {face.score:.2f}", (max(x - 1, 0), max(y, 20)), colour)
    if caption:
        tag(canvas, caption, (0, len(canvas)), (235, 235, 235))
    return canvas


def tag(canvas: np.ndarray, text: str, bottom_left: tuple[int, int], colour: tuple) -> None:
    (width, _), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    x, y = bottom_left
    cv2.rectangle(canvas, (x, y - 20), (x + width + 8, y), colour, -1)
    cv2.putText(canvas, text, (x + 4, y - 5), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA)
