"""What a tracked face looks like to each branch's network."""

import math

import numpy as np

from eventface.compute.jit import kernel
from eventface.core.detections import Detection, Kind


class Appearance:
    def __init__(self, first: Detection) -> None:
        self._features: dict[Kind, np.ndarray] = {}
        self.learn(first, 1.0)

    def learn(self, detection: Detection, rate: float) -> None:
        if (seen := detection.appearance) is not None:
            known = self._features.get(detection.kind, seen)
            self._features[detection.kind] = known + rate * (seen - known)

    def similarity(self, other: "Appearance") -> float | None:
        """A correlation, if one branch has seen both."""
        kind = next((kind for kind in other._features if kind in self._features), None)
        return None if kind is None else _correlation(self._features[kind], other._features[kind])


@kernel
def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    a, b = first - first.mean(), second - second.mean()
    return (a * b).sum() / max(math.sqrt((a * a).sum() * (b * b).sum()), 1e-12)
