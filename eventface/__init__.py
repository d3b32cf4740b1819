"""Find and track faces in event-camera streams."""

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
    from eventface.core.settings import TrainingSettings as TrainingSettings
    from eventface.evaluation.evaluate import evaluate as evaluate
    from eventface.pipeline.detector import Detector as Detector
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
    "SensorSettings": "core.settings",
    "Settings": "core.settings",
    "TrainingSettings": "core.settings",
    "crop": "pipeline.run",
    "detect": "pipeline.run",
    "evaluate": "evaluation.evaluate",
    "simulate": "simulation.save",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
