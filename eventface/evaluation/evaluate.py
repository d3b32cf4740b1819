"""Running the detector over labelled data and scoring it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from eventface.dataset import Item, find_items
from eventface.detector import Detector
from eventface.errors import UsageError
from eventface.evaluation.metrics import Figures, measure
from eventface.evaluation.takes import Run, run_detector, take_of_item
from eventface.progress import Progress, silent
from eventface.settings import SensorSettings, Settings


@dataclass(frozen=True)
class Evaluation:
    runs: list[Run]
    settings: Settings
    figures: Figures

    @property
    def damage(self) -> list[str]:
        """What was lost from damaged recordings. The figures cover the rest."""
        return sorted(loss for run in self.runs for loss in run.take.damage)

    @property
    def data(self) -> str:
        """Whether the events were simulated, real or both."""
        kinds = {"simulated" if run.take.simulated else "real" for run in self.runs}
        return " and ".join(sorted(kinds))


def evaluate(
    data: Iterable[str | Path],
    settings: Settings | None = None,
    sensor: SensorSettings | None = None,
    *,
    progress: Progress = silent,
) -> Evaluation:
    """Score recordings as they are, and videos and photos as `sensor` would see them."""
    return evaluate_items(find_items(data), settings or Settings(), sensor, progress=progress)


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
    runs = []
    for item in items:
        take = take_of_item(item, sensor or SensorSettings(), settings)
        runs.append(run_detector(take, Detector(take.size, everything)))
        progress("Evaluating", len(runs), len(items))
    return Evaluation(runs, settings, measure(runs, settings.min_score))
