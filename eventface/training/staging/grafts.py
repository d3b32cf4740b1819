"""Giving a close-up of a face a head and shoulders, or at least some room."""

import cv2
import numpy as np

from eventface.formats.labels import transform_faces
from eventface.training.staging.library import PORTRAIT_CENTRE, PORTRAIT_SIZE, Library, Portrait

CLOSE_UP_SHARE = 0.55
"""Of the people staged, where there are portraits too. Close-ups are the more varied."""
HEADLESS_SHARE = 0.15
"""Some stay without a head, as they do in photos that are cropped as closely."""
HOSTS_TRIED = 24
_SMALL = (PORTRAIT_SIZE[0] // 8, PORTRAIT_SIZE[1] // 8)
_COLUMNS, _ROWS = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in PORTRAIT_SIZE))


def draw_portrait(library: Library, rng: np.random.Generator) -> Portrait:
    if not library.close_ups or (library.portraits and rng.random() > CLOSE_UP_SHARE):
        return library.portraits.draw(rng)
    close_up = library.close_ups.draw(rng)
    if not library.portraits or rng.random() < HEADLESS_SHARE:
        return graft(close_up, None, rng)
    hosts = [library.portraits.draw(rng) for _ in range(HOSTS_TRIED)]
    return graft(close_up, min(hosts, key=lambda h: abs(abs(h.turn) - abs(close_up.turn))), rng)


def graft(close_up: Portrait, host: Portrait | None, rng: np.random.Generator) -> Portrait:
    """The face in the place of the host's, who takes on its tones. Without one, it fades out."""
    corner = np.rint(PORTRAIT_CENTRE - close_up.face[:2] - close_up.face[2:4] / 2)
    shift = np.column_stack([np.eye(2), corner])
    image = cv2.warpAffine(close_up.image, shift, PORTRAIT_SIZE, borderMode=cv2.BORDER_REPLICATE)
    face, (height, width) = transform_faces(close_up.face[None], shift)[0], close_up.image.shape
    left, top = corner.tolist()
    inset = np.minimum(
        np.minimum(_COLUMNS - left, left + width - _COLUMNS),
        np.minimum(_ROWS - top, top + height - _ROWS),
    )
    if host is None:
        # The streaks are what detection sees past the edge of a picture.
        streaks = rng.random() < 0.4
        around = image.astype(np.float32) if streaks else _smooth(image, rng.uniform(0.5, 2))
    else:
        around = host.image[:, :: 1 if host.turn * close_up.turn > 0 else -1].astype(np.float32)
        reach = (face[2:4] * rng.uniform(0.55, 0.8, 2)).tolist()
        x, y = _COLUMNS - PORTRAIT_CENTRE[0], _ROWS - PORTRAIT_CENTRE[1]
        inset = np.minimum(inset, (1 - cv2.magnitude(x / reach[0], y / reach[1])) * reach[0])
        inside = (inset > 0).astype(np.float32)
        tones = [_smooth(inside * (picture + 8.0), 1.2) for picture in (image, around)]
        around *= (tones[0] + 0.05 * tones[0].mean()) / (tones[1] + 0.05 * tones[1].mean())
    mask = np.clip(inset / rng.uniform(3, 9), 0, 1)
    blend = cv2.convertScaleAbs(around + (image - around) * mask)
    return Portrait(blend, face, host is None or host.alone)


def _smooth(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blurred at an eighth of the size, where `sigma` counts."""
    small = cv2.resize(image.astype(np.float32), _SMALL, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma), PORTRAIT_SIZE)
