"""Find and track faces in event-camera streams."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eventface.detector import Detector as Detector
    from eventface.errors import DamagedInputError as DamagedInputError
    from eventface.errors import EventfaceError as EventfaceError
    from eventface.evaluation.evaluate import evaluate as evaluate
    from eventface.pipeline import crop as crop
    from eventface.pipeline import detect as detect
    from eventface.results import Face as Face
    from eventface.results import Result as Result
    from eventface.settings import SensorSettings as SensorSettings
    from eventface.settings import Settings as Settings
    from eventface.settings import TrainingSettings as TrainingSettings
    from eventface.simulation.save import simulate as simulate
    from eventface.training.train import train as train

# Imported on first use, so that `eventface --help` does not wait for numba.
_HOMES = {
    "DamagedInputError": "errors",
    "Detector": "detector",
    "EventfaceError": "errors",
    "Face": "results",
    "Result": "results",
    "SensorSettings": "settings",
    "Settings": "settings",
    "TrainingSettings": "settings",
    "crop": "pipeline",
    "detect": "pipeline",
    "evaluate": "evaluation.evaluate",
    "simulate": "simulation.save",
    "train": "training.train",
}
__all__ = list(_HOMES)

DEMO_RECORDING = Path(__file__).parent / "data" / "demo.aedat4"
"""A short simulated recording of one face."""


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
