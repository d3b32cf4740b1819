"""One face in one frame: what the networks make of the square round it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from eventface.compute.boxes import CENTRED_IOU, candidates_of, iou
from eventface.compute.calibration import PROMISING_LOG_ODDS, UNSURE
from eventface.compute.embedding import HIDDEN_LAYER
from eventface.compute.fft import Transform
from eventface.compute.layers import mean_with_mirrored
from eventface.compute.network import Trace
from eventface.core.images import Pyramid
from eventface.frames import method, search
from eventface.frames.backbone import Backbone
from eventface.frames.inputs import local_contrast, with_shading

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
class Observation:
    log_odds: float
    box: np.ndarray
    hidden_maps: np.ndarray
    middle: np.ndarray
    step: float
    patch: np.ndarray
    """As the finder saw it."""
    colour: Pyramid
    novelty: float = 1.0
    is_proven: bool = False
    traces: list[Trace] = field(default_factory=list)
    views: dict[int, method.View] = field(default_factory=dict)


def partly_the_same(before: Observation, now: Observation) -> bool:
    """Whether some half of the head looks as it did. A face that has left keeps none."""
    for rows, columns in _HALVES:
        template = before.patch[rows, columns]
        around = now.patch[rows.start - 3 : rows.stop + 3, columns.start - 3 : columns.stop + 3]
        if cv2.matchTemplate(around, template, cv2.TM_CCOEFF_NORMED).max() >= SAME_CORRELATION:
            return True
    return False


class Observer:
    """The `finder` says whether and where there is a face; the `backbone` makes response maps.

    Training leaves out the mirror image, as it takes a calibration to say what is unsure.
    """

    def __init__(
        self, finder: Backbone, backbone: Backbone, kind: method.MapKind, *, mirrors: bool = True
    ) -> None:
        self._finder, self._backbone, self._kind, self._mirrors = finder, backbone, kind, mirrors
        assert finder.calibration is not None
        self._calibration, self._selectable = finder.calibration, backbone.selectable
        depth = backbone.network.layers[0].weights.shape[2] if kind == "original" else 1
        self._transform = Transform(depth, backbone.architecture.patch, backbone.architecture.patch)
        side = backbone.architecture.patch
        squares = np.fft.fftfreq(side)[:, None] ** 2 + np.fft.rfftfreq(side) ** 2
        across = np.exp(-(np.linspace(-0.5, 0.5, side) ** 2) / (2 * FOCUS_SIGMA**2))
        self._focus = np.outer(across, across)[..., None]
        self._low_pass = np.exp(-2 * (np.pi * MAP_BLUR * side) ** 2 * squares).astype(np.float32)

    def observe(self, grey: Pyramid, colour: Pyramid, box: np.ndarray) -> Observation:
        finder, (x, y, size) = self._finder, candidates_of(box[None])[0]
        side, step = finder.architecture.patch, size / search.FIELD_FACE
        square = grey.around(x, y, step, side)
        patch = local_contrast(square)
        judge = finder.verifier or finder.network
        shown = (with_shading(square, patch) if finder.verifier else patch)[None]
        traces = judge.trace(shown)
        outputs = traces[-1].activations
        logit, found = search.blend_outputs(outputs[0], x, y, step)
        if self._mirrors and UNSURE[0] < self._calibration(logit) < UNSURE[1]:
            outputs = mean_with_mirrored(outputs, judge(cv2.flip(shown[0], 1).reshape(shown.shape)))
            logit, found = search.blend_outputs(outputs[0], x, y, step)
        step *= side / self._backbone.architecture.patch
        hidden_maps, middle = traces[HIDDEN_LAYER].activations[0], np.array([x, y])
        return Observation(
            self._calibration(logit), found, hidden_maps, middle, step, patch, colour
        )

    def discover(self, grey: Pyramid, colour: Pyramid, box: np.ndarray) -> Observation:
        """For a box from the search, which may lie well off the face."""
        seen = self.observe(grey, colour, box)
        if seen.log_odds > PROMISING_LOG_ODDS and iou(box, seen.box) < CENTRED_IOU:
            return self.observe(grey, colour, seen.box)
        return seen

    def _traces(self, observation: Observation) -> list[Trace]:
        """Of the backbone, up to its last layer with a ReLU."""
        backbone, (x, y) = self._backbone, observation.middle
        if not observation.traces and backbone is self._finder:
            observation.traces = backbone.network.trace(observation.patch[None])[:-1]
        elif not observation.traces:
            square = observation.colour.around(x, y, observation.step, backbone.architecture.patch)
            observation.traces = backbone.network.trace(backbone.prepare(square)[None])
        return observation.traces

    def steady(self, observations: Sequence[Observation]) -> np.ndarray:
        """The boxes of one face over one window."""
        neurons = self._selectable
        activations = np.concatenate(
            [self._traces(observation)[-1].activations for observation in observations]
        )
        neuron = int(neurons[method.importance(activations[..., neurons]).argmax()])
        boxes = method.steady(
            self._transform, [self._view(observation, neuron) for observation in observations]
        )
        boxes = method.straighten(boxes)
        boxes[:, :2] -= boxes[:, 2:] / 2
        return boxes

    def _view(self, observation: Observation, neuron: int) -> method.View:
        if neuron not in observation.views:
            backbone = self._backbone
            response = backbone.network.deconvolve(observation.traces, neuron)[0]
            if backbone is not self._finder:
                response *= self._focus
            response = np.ascontiguousarray(method.regularise(response, self._kind))
            estimate, by_region = (
                observation.box.copy(),
                not (backbone is self._finder and USE_OWN_BOX),
            )
            estimate[:2] += estimate[2:] / 2
            if (
                by_region
                and (region := method.three_sigma_region(response) * observation.step).any()
            ):
                region[:2] += (
                    observation.middle - observation.step * backbone.architecture.patch / 2
                )
                estimate = region
            spectrum = self._transform.forward(response) * self._low_pass
            observation.views[neuron] = method.View(
                spectrum, observation.middle, observation.step, estimate
            )
        return observation.views[neuron]
