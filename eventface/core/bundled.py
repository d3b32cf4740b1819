"""The files that come with the package."""

from pathlib import Path

_FOLDER = Path(__file__).parents[1] / "data"
DEFAULT_MODEL, DEFAULT_BACKBONE = _FOLDER / "model.npz", _FOLDER / "backbone.npz"
DEMO_RECORDING = _FOLDER / "demo.aedat4"
