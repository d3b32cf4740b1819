"""How alike the crops of one clip look to a face recogniser, as Hsu et al. measure it."""

import functools
import importlib.util
import itertools
from pathlib import Path

import cv2
import dlib
import numpy as np

from eventface.core.images import Pyramid
from eventface.core.results import Face
from eventface.sinks.crops import cut_face

CHIP = 150


@functools.cache
def _recogniser() -> dlib.face_recognition_model_v1:
    # Found without importing the package, which needs the withdrawn pkg_resources.
    package = Path(importlib.util.find_spec("face_recognition_models").origin).parent
    return dlib.face_recognition_model_v1(
        str(package / "models" / "dlib_face_recognition_resnet_model_v1.dat")
    )


def embed(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The crop as it is. Aligning it by landmarks would hide what is being measured."""
    chip = cv2.resize(
        cut_face(Pyramid(image), Face(0, *box, 1), 2 * CHIP),
        (CHIP, CHIP),
        interpolation=cv2.INTER_AREA,
    )
    return np.array(_recogniser().compute_face_descriptor(chip))


def consistency(embeddings: np.ndarray) -> np.ndarray:
    """Variance, and the mean cosine of consecutive pairs and of all (so of random) pairs."""
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = unit @ unit.T
    pairs = cosines[np.triu_indices(len(unit), 1)]
    return np.array([unit.var(0).sum(), np.diagonal(cosines, 1).mean(), pairs.mean()])


def accuracy_at_equal_error(clips: dict[str, np.ndarray]) -> float:
    """100% - EER over all pairs of clips, each the mean of its embeddings."""
    means = {name: e.mean(0) / np.linalg.norm(e.mean(0)) for name, e in clips.items()}
    pairs = list(itertools.combinations(means, 2))
    cosines = np.array([means[a] @ means[b] for a, b in pairs])
    same = np.array([a.split("_")[0] == b.split("_")[0] for a, b in pairs])
    rates = np.array([((cosines[same] < t).mean(), (cosines[~same] >= t).mean()) for t in cosines])
    return 100 * (1 - rates[np.abs(rates[:, 0] - rates[:, 1]).argmin()].mean())
