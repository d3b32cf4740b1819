"""One face in one frame: what the networks make of the square round it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from eventface.compute.boxes import candidates_of
from eventface.compute.fft import Transform
from eventface.compute.network import Trace, deconvolve, forward
from eventface.core.images import Pyramid
from eventface.frames import method, search
from eventface.frames.backbone import Backbone

# A backbone that gives a box of its own does better with it than with the 3-sigma region.
USE_OWN_BOX = True
# Maps are blurred by this share of their side, or the grid of the strides would draw the peak.
MAP_BLUR = 0.008
# Other backbones answer to hair and shoulders too, so their maps are weighted by a Gaussian of
# this share of the side: about half the height of the face in it.
FOCUS_SIGMA = 0.22
SAME_CORRELATION = 0.6
_HALVES = (np.s_[11:29, 18:46], np.s_[32:49, 20:44], np.s_[14:48, 18:32], np.s_[14:48, 32:46])


@dataclass
class Glimpse:
    log_odds: float
    box: np.ndarray
    middle: np.ndarray
    step: float
    patch: np.ndarray
    """As the finder saw it."""
    traces: list[Trace]
    """Of the backbone, up to its last rectified stage."""
    views: dict[int, method.View] = field(default_factory=dict)


def partly_the_same(before: Glimpse, now: Glimpse) -> bool:
    """Whether some half of the head looks as it did. A face that has left keeps none."""
    for rows, columns in _HALVES:
        template = before.patch[rows, columns]
        around = now.patch[rows.start - 3 : rows.stop + 3, columns.start - 3 : columns.stop + 3]
        if cv2.matchTemplate(around, template, cv2.TM_CCOEFF_NORMED).max() >= SAME_CORRELATION:
            return True
    return False


class Observer:
    """The `finder` says whether and where there is a face; the `backbone` makes response maps."""

    def __init__(self, finder: Backbone, backbone: Backbone, kind: method.MapKind) -> None:
        self._finder, self._backbone, self._kind = finder, backbone, kind
        depth = backbone.stages[0].layer.weights.shape[2] if kind == "original" else 1
        self._transform = Transform(depth, backbone.metadata.patch, backbone.metadata.patch)
        side = backbone.metadata.patch
        squares = np.fft.fftfreq(side)[:, None] ** 2 + np.fft.rfftfreq(side) ** 2
        across = np.exp(-(np.linspace(-0.5, 0.5, side) ** 2) / (2 * FOCUS_SIGMA**2))
        self._focus = np.outer(across, across)[..., None]
        self._low_pass = np.exp(-2 * (np.pi * MAP_BLUR * side) ** 2 * squares).astype(np.float32)

    def look(self, grey: Pyramid, colour: Pyramid, box: np.ndarray) -> Glimpse:
        candidate = candidates_of(box[None])[0]
        side, step = self._finder.metadata.patch, candidate[2] / search.FIELD_FACE
        patch = self._finder.prepare(grey.around(candidate[0], candidate[1], step, side))
        traces = forward(self._finder.stages, patch[None], linear_end=True)
        left, top = candidate[:2] - step * side / 2
        log_odds, found = search.blend_outputs(traces.pop().activations[0], left, top, step)
        if self._backbone is not self._finder:
            step *= side / self._backbone.metadata.patch
            square = colour.around(candidate[0], candidate[1], step, self._backbone.metadata.patch)
            traces = forward(self._backbone.stages, self._backbone.prepare(square)[None])
        return Glimpse(log_odds, found, candidate[:2], step, patch, traces)

    def steady(self, glimpses: Sequence[Glimpse]) -> np.ndarray:
        """The boxes of one face over one window."""
        candidates = self._backbone.candidates
        activations = np.concatenate([glimpse.traces[-1].activations for glimpse in glimpses])
        neuron = int(candidates[method.importance(activations[..., candidates]).argmax()])
        boxes = method.steady(
            self._transform, [self._view(glimpse, neuron) for glimpse in glimpses]
        )
        boxes = method.straighten(boxes)
        boxes[:, :2] -= boxes[:, 2:] / 2
        return boxes

    def _view(self, glimpse: Glimpse, neuron: int) -> method.View:
        if neuron not in glimpse.views:
            backbone = self._backbone
            response = deconvolve(backbone.stages, backbone.transposed, glimpse.traces, neuron)[0]
            if backbone is not self._finder:
                response *= self._focus
            response = np.ascontiguousarray(method.regularise(response, self._kind))
            estimate, by_region = glimpse.box.copy(), not (backbone is self._finder and USE_OWN_BOX)
            estimate[:2] += estimate[2:] / 2
            if by_region and (region := method.three_sigma_region(response) * glimpse.step).any():
                region[:2] += glimpse.middle - glimpse.step * backbone.metadata.patch / 2
                estimate = region
            spectrum = self._transform.forward(response) * self._low_pass
            glimpse.views[neuron] = method.View(spectrum, glimpse.middle, glimpse.step, estimate)
        return glimpse.views[neuron]
