"""Find and track faces in event-camera streams.

    for result in eventface.detect(eventface.DEMO_RECORDING):  # or a file, or "camera"
        print(result.t_us, result.faces)

Finding faces:
    detect             in a recording, a camera or a network stream
    crop               in a video or in pictures
    Detector           in packets of events, in a loop of your own
    Run, Result, Face  what they give
    Settings           how; with TrackerSettings for the tracker

Your own data:
    simulate           events from a video or photo, with SensorSettings
    label              a recording's events by its frames
    evaluate           a model on labelled files
    train              a model, with TrainingSettings

Bad input raises EventfaceError, and input that was partly lost its subclass DamagedInputError.
Times are in microseconds, and boxes in pixels from the top left. DEMO_RECORDING is the path of a
short simulated recording of one face.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from eventface.core.bundled import DEMO_RECORDING as DEMO_RECORDING

if TYPE_CHECKING:
    from eventface.core.errors import DamagedInputError as DamagedInputError
    from eventface.core.errors import EventfaceError as EventfaceError
    from eventface.core.results import Face as Face
    from eventface.core.results import Result as Result
    from eventface.core.settings import SensorSettings as SensorSettings
    from eventface.core.settings import Settings as Settings
    from eventface.core.settings import TrackerSettings as TrackerSettings
    from eventface.core.settings import TrainingSettings as TrainingSettings
    from eventface.datasets.self_labels import label as label
    from eventface.evaluation.evaluate import evaluate as evaluate
    from eventface.pipeline.detector import Detector as Detector
    from eventface.pipeline.run import Run as Run
    from eventface.pipeline.run import crop as crop
    from eventface.pipeline.run import detect as detect
    from eventface.simulation.save import simulate as simulate
    from eventface.training.train import train as train

# Imported on first use, so that `eventface --help` does not wait for numba.
_HOMES = {
    "DamagedInputError": "core.errors",
    "Detector": "pipeline.detector",
    "EventfaceError": "core.errors",
    "Face": "core.results",
    "Result": "core.results",
    "Run": "pipeline.run",
    "SensorSettings": "core.settings",
    "Settings": "core.settings",
    "TrackerSettings": "core.settings",
    "TrainingSettings": "core.settings",
    "crop": "pipeline.run",
    "detect": "pipeline.run",
    "evaluate": "evaluation.evaluate",
    "label": "datasets.self_labels",
    "simulate": "simulation.save",
    "train": "training.train",
}
__all__ = ["DEMO_RECORDING", *_HOMES]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
