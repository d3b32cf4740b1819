"""Running the detector over labelled data and scoring it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from eventface.core.errors import UsageError
from eventface.core.progress import Progress, silent
from eventface.core.settings import SensorSettings, Settings
from eventface.datasets.items import Item, Paths, find_items
from eventface.evaluation.frame_sequences import frame_sequence, run_frames
from eventface.evaluation.metrics import Metrics, measure
from eventface.evaluation.sequences import SequenceResult, run_detector, sequence_of_item
from eventface.frames.detector import FrameDetector
from eventface.pipeline.detector import Detector

UNKNOWN_ORIGIN = "of unknown origin"
Origin = Literal["real", "simulated"]


@dataclass(frozen=True)
class Evaluation:
    """The `figures` of an evaluation, with the `settings` and each file's detections."""

    runs: list[SequenceResult]
    settings: Settings
    figures: Metrics
    origin: Origin | None = None
    """What the user says of the recordings that do not say so themselves."""
    before: Metrics | None = None
    """From `train` with `start_from`: the figures of that model on the same files."""

    @property
    def is_better(self) -> bool:
        """Than `before`: some figure has risen by over 0.01, and none has fallen by as much."""
        names = ("ap50", "ap50_95", "precision", "recall")
        changes = [
            (getattr(self.figures, n) or 0) - (getattr(self.before, n, 0) or 0) for n in names
        ]
        return self.before is not None and max(changes) > 0.01 >= -min(changes)

    @property
    def damage(self) -> list[str]:
        """What was lost from damaged recordings, and labels that were left out."""
        faults = (
            fault for run in self.runs for fault in (run.sequence.damage, run.sequence.unscored)
        )
        return sorted(str(fault) for fault in faults if fault)

    @property
    def data(self) -> str:
        """Whether the events were simulated or real. Other simulators write a camera's name too."""
        unmarked = self.origin or UNKNOWN_ORIGIN
        kinds = {"simulated" if run.sequence.simulated else unmarked for run in self.runs}
        return " and ".join(sorted(kinds))


def evaluate(
    data: Paths,
    settings: Settings | None = None,
    sensor: SensorSettings | None = None,
    *,
    origin: Origin | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score the event branch, or with `Settings(branch="frames")` the frame branch.

    Args:
        data: Labelled recordings, videos and photos, or folders of them.
        settings: How to detect.
        sensor: The simulated camera that films videos and photos for the event branch.
        origin: "real" or "simulated", for the files that do not say so themselves.
        progress: Called with a stage's name, the files done and their total.

    Returns:
        An evaluation, whose `figures` hold AP, precision, recall, HOTA, IDF1 and more.

    Example:
        print(evaluate("data").figures.ap50)
    """
    if origin not in (None, "real", "simulated"):
        raise UsageError(f"the origin must be real or simulated, not {origin!r}")
    evaluation = evaluate_items(find_items(data), settings or Settings(), sensor, progress=progress)
    return replace(evaluation, origin=origin)


def evaluate_items(
    items: Sequence[Item],
    settings: Settings,
    sensor: SensorSettings | None = None,
    *,
    progress: Progress = silent,
) -> Evaluation:
    if settings.start_us or settings.end_us:
        raise UsageError("evaluation scores whole recordings, so it takes no start or end")
    # AP needs the unconfirmed tracks too. The threshold only filters, so nothing else changes.
    everything = settings.model_copy(update={"min_score": 0.0})
    runs, frame_detector = [], FrameDetector(everything) if settings.branch == "frames" else None
    for item in items:
        if frame_detector:
            runs.append(run_frames(frame_sequence(item, settings), everything, frame_detector))
        else:
            sequence = sequence_of_item(item, sensor or SensorSettings(), settings)
            runs.append(run_detector(sequence, Detector(sequence.size, everything)))
        progress("Evaluating", len(runs), len(items))
    return Evaluation(runs, settings, measure(runs, settings.min_score))
