"""One face in one frame: what the networks make of the square round it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from eventface.detection.boxes import places_of
from eventface.detection.fft import Transform
from eventface.frames import method, search
from eventface.frames.backbone import Backbone
from eventface.frames.network import Trace, deconvolve, forward

# For a backbone that gives a box of its own, the share that the 3-sigma region has in the estimate.
REGION_SHARE = 0.0


@dataclass
class Glimpse:
    log_odds: float
    box: np.ndarray
    middle: np.ndarray
    step: float
    traces: list[Trace]
    """Of the backbone, up to its last rectified stage."""
    views: dict[int, method.View] = field(default_factory=dict)


class Observer:
    """The `finder` says whether and where there is a face; the `backbone` makes response maps."""

    def __init__(self, finder: Backbone, backbone: Backbone, kind: method.MapKind) -> None:
        self._finder, self._backbone, self._kind = finder, backbone, kind
        depth = backbone.stages[0].layer.weights.shape[2] if kind == "original" else 1
        self._transform = Transform(depth, backbone.metadata.patch, backbone.metadata.patch)

    def look(self, grey: search.Pyramid, colour: search.Pyramid, box: np.ndarray) -> Glimpse:
        place = places_of(box[None])[0]
        side, step = self._finder.metadata.patch, place[2] / search.FIELD_FACE
        patch = self._finder.prepare(grey.around(place[0], place[1], step, side))
        traces = forward(self._finder.stages, patch[None], linear_end=True)
        left, top = place[:2] - step * side / 2
        log_odds, found = search.blend_outputs(traces.pop().activations[0], left, top, step)
        if self._backbone is not self._finder:
            step *= side / self._backbone.metadata.patch
            patch = colour.around(place[0], place[1], step, self._backbone.metadata.patch)
            traces = forward(self._backbone.stages, self._backbone.prepare(patch)[None])
        return Glimpse(log_odds, found, place[:2], step, traces)

    def steady(self, glimpses: Sequence[Glimpse]) -> np.ndarray:
        """The boxes of one face over one window."""
        candidates = self._backbone.candidates
        activations = np.concatenate([glimpse.traces[-1].activations for glimpse in glimpses])
        neuron = int(candidates[method.importance(activations[..., candidates]).argmax()])
        boxes = method.steady(
            self._transform, [self._view(glimpse, neuron) for glimpse in glimpses]
        )
        boxes[:, :2] -= boxes[:, 2:] / 2
        return boxes

    def _view(self, glimpse: Glimpse, neuron: int) -> method.View:
        if neuron not in glimpse.views:
            backbone = self._backbone
            response = deconvolve(backbone.stages, backbone.transposed, glimpse.traces, neuron)[0]
            response = np.ascontiguousarray(method.regularise(response, self._kind))
            estimate = glimpse.box + np.r_[glimpse.box[2:] / 2, 0, 0]
            region = method.three_sigma_region(response) * glimpse.step
            if region.any():
                region[:2] += glimpse.middle - glimpse.step * backbone.metadata.patch / 2
                estimate += (region - estimate) * (REGION_SHARE if backbone is self._finder else 1)
            spectrum = self._transform.forward(response)
            glimpse.views[neuron] = method.View(spectrum, glimpse.middle, glimpse.step, estimate)
        return glimpse.views[neuron]
