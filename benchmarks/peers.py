"""The alternatives: a picture made from the event surface, handed to a detector for pictures."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.special import logit

from benchmarks.common import SHARED
from eventface.compute.calibration import Calibration
from eventface.core.detections import Detection, Detections, Target
from eventface.core.results import Face, Result
from eventface.detection.schedule import has_moved
from eventface.events.decay import RECENT_SIGNED, SIGNED
from eventface.events.surface import Surface

LOWEST_SCORE = 0.05
Found = tuple[np.ndarray, np.ndarray]
"""Scores from 0 to 1, and boxes."""


@dataclass(frozen=True)
class Rendering:
    """How a surface becomes a picture. `benchmarks.tune_peers` chooses the values."""

    gain: float
    blur: float
    recent: float = 0.0
    widest: int | None = 346
    """Larger sensors are shrunk to this, so that the tuned blur suits them too."""

    def __call__(self, surface: Surface) -> tuple[np.ndarray, float]:
        width, height = surface.size
        image = cv2.extractChannel(surface.planes, SIGNED)[:height, :width]
        if self.recent:
            image = image + self.recent * surface.planes[:height, :width, RECENT_SIGNED]
        scale = min((self.widest or width) / width, 1)
        if scale < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        image = cv2.GaussianBlur(image, (0, 0), self.blur)
        return cv2.addWeighted(image, self.gain, image, 0, 128, dtype=cv2.CV_8U), scale


class YuNet:
    def __init__(self, variant: str, lowest_score: float = LOWEST_SCORE) -> None:
        path = str(SHARED / "models" / f"yunet_{variant}.onnx")
        self._network = cv2.FaceDetectorYN.create(path, "", (320, 320), lowest_score)

    def __call__(self, image: np.ndarray) -> Found:
        self._network.setInputSize(image.shape[1::-1])
        rows = self._network.detect(_as_bgr(image))[1]
        rows = np.empty((0, 15)) if rows is None else rows.astype(float)
        return rows[:, 14], rows[:, :4]


class YuNetOnOnnxRuntime:
    STRIDES = (8, 16, 32)

    def __init__(self, variant: str, lowest_score: float = LOWEST_SCORE) -> None:
        import onnx
        import onnxruntime

        model = onnx.load(SHARED / "models" / f"yunet_{variant}.onnx")
        del model.graph.value_info[:]
        for tensor in (*model.graph.input, *model.graph.output):  # The file fixes 640x640.
            for axis, dimension in enumerate(tensor.type.tensor_type.shape.dim[1:]):
                dimension.dim_param = f"{tensor.name}_{axis}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self._lowest = lowest_score

    def __call__(self, image: np.ndarray) -> Found:
        padded = cv2.copyMakeBorder(image, 0, -len(image) % 32, 0, -image.shape[1] % 32, 0)
        outputs = self._session.run(None, {"input": cv2.dnn.blobFromImage(_as_bgr(padded))})
        scores, boxes = [], []
        for level, stride in enumerate(self.STRIDES):
            score = np.sqrt(outputs[level].ravel() * outputs[3 + level].ravel())
            cells = np.flatnonzero(score > self._lowest)
            raw = outputs[6 + level][0, cells]
            grid = np.column_stack(np.divmod(cells, padded.shape[1] // stride)[::-1])
            extent = np.exp(raw[:, 2:]) * stride
            scores.append(score[cells])
            boxes.append(np.hstack([(grid + raw[:, :2]) * stride - extent / 2, extent]))
        all_scores, all_boxes = np.concatenate(scores), np.vstack(boxes)
        kept = np.array(cv2.dnn.NMSBoxes(all_boxes, all_scores, 0, 0.3), int)
        return all_scores[kept].astype(float), all_boxes[kept]


class ViolaJones:
    # Its squares are wider than a face and a little shorter.
    WIDTH, HEIGHT = 0.78, 1.05

    def __init__(self) -> None:
        self._cascade = cv2.CascadeClassifier(
            cv2.data.haarcascades + "haarcascade_frontalface_default.xml"
        )

    def __call__(self, image: np.ndarray) -> Found:
        squares, neighbours = self._cascade.detectMultiScale2(image, 1.15, 1, minSize=(24, 24))
        squares, votes = np.reshape(squares, (-1, 4)).astype(float), np.ravel(neighbours)
        extent = squares[:, 2:] * (self.WIDTH, self.HEIGHT)
        # OpenCV's default of more than three neighbours falls at a score of 0.5.
        return votes / (votes + 4), np.hstack(
            [squares[:, :2] + (squares[:, 2:] - extent) / 2, extent]
        )


def _as_bgr(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


class Peer:
    """One detector on one sequence. It serves as a SurfaceDetector too, behind our tracker."""

    def __init__(
        self,
        detector: Callable[[np.ndarray], Found],
        rendering: Rendering,
        calibration: Calibration | None = None,
    ) -> None:
        self._detector, self._rendering, self.calibration = detector, rendering, calibration
        self.cache: dict[int, Found] = {}

    def find(self, surface: Surface) -> Found:
        if surface.closed_us not in self.cache:
            image, scale = self._rendering(surface)
            scores, boxes = self._detector(image)
            self.cache[surface.closed_us] = scores, boxes / scale
        return self.cache[surface.closed_us]

    def result(self, surface: Surface) -> Result:
        found = zip(*self.find(surface), strict=True)
        return Result(surface.closed_us, tuple(Face(0, *box, score) for score, box in found))

    def verify(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        """The whole picture is searched in every window, and that finds the known faces too."""
        return Detections("events")

    def scan(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        scores, boxes = self.find(surface)
        log_odds = map(self.calibration, logit(scores.clip(0, 0.999)).tolist())
        found = [
            Detection("events", tuple(box), odds)
            for box, odds in zip(boxes.tolist(), log_odds, strict=True)
        ]
        return Detections("events", found, [target for target in targets if has_moved(target)])


class ByteTrackSettings(NamedTuple):
    track_activation_threshold: float
    lost_track_buffer: int
    """In thirtieths of a second."""
    minimum_matching_threshold: float


# Chosen on the training data by `python -m benchmarks.tune_peers`.
RENDERINGS = {
    "n": Rendering(25, 1.3, 2),
    "s": Rendering(25, 1.3, 2),
    "viola-jones": Rendering(50, 2.0),
}
CALIBRATIONS = {"n": Calibration(slope=1.4, intercept=4), "s": Calibration(slope=1.4, intercept=3)}
BYTETRACK = {
    ("events", "n"): ByteTrackSettings(0.5, 30, 0.999),
    ("events", "s"): ByteTrackSettings(0.3, 30, 0.999),
    ("frames", "n"): ByteTrackSettings(0.7, 30, 0.999),
}


@functools.cache
def fast_yunet(variant: str) -> YuNetOnOnnxRuntime:
    """The two engines give the same boxes, so accuracy is measured on the faster."""
    return YuNetOnOnnxRuntime(variant)


def yunet_peer(variant: str) -> Peer:
    return Peer(fast_yunet(variant), RENDERINGS[variant], CALIBRATIONS[variant])


def viola_jones_peer() -> Peer:
    return Peer(ViolaJones(), RENDERINGS["viola-jones"])
