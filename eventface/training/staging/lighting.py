"""A lamp's hard shadows on a head. Portraits are lit softly, and rooms are not."""

import cv2
import numpy as np

from eventface.training.staging.heads import DEPTH, GREY, LID
from eventface.training.staging.sprites import blurred, log_uniform

EYE_SOCKET = 14.0
"""Times the blurred mask of the eyelids, the depth of the sockets in pixels."""
REACHES = (1, 2, 4, 8, 16)
"""Each pass looks twice as far towards the lamp, so these cover 31 pixels."""


def cast_shadows(sprite: np.ndarray, rng: np.random.Generator) -> None:
    """From a lamp above or beside it: of the brow, the nose and the head itself."""
    heading, rise = rng.normal(-np.pi / 2, 1.2), log_uniform(rng, 0.3, 1.4)
    height = sprite[..., DEPTH] - EYE_SOCKET * blurred(sprite[..., LID], np.full(2, 4.0))
    horizon = height
    for reach in REACHES:
        shift = np.array([[1, 0, -reach * np.cos(heading)], [0, 1, -reach * np.sin(heading)]])
        ahead = cv2.warpAffine(horizon, shift, horizon.shape[::-1])
        horizon = np.maximum(horizon, ahead - rise * reach)
    shadow = np.minimum((horizon - height) / log_uniform(rng, 0.5, 5), 1)
    sprite[..., GREY] *= 1 - rng.uniform(0.25, 0.7) * shadow
