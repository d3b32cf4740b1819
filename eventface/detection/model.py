"""The event branch's model and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from eventface.archive import checked_floats, reading_archive, save_archive
from eventface.detection.cascade import Cascade
from eventface.detection.layers import LANES, Layer
from eventface.detection.paper import SPECTRUM_SHAPE, PaperFilters
from eventface.events.features import CHANNELS, PATCH, WINDOW_CELLS
from eventface.events.memory import PLANES
from eventface.settings import Frozen

DEFAULT_MODEL = Path(__file__).parents[1] / "data" / "model.npz"


class Metadata(Frozen):
    format_version: Literal[1]
    """Changes whenever the arrays, or the surface and features that they read, change meaning."""
    preset: Literal["default", "paper"]
    strides: tuple[PositiveInt, ...] = Field(max_length=32)
    training: dict[str, int | float | str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    cascade: Cascade
    last_stage: tuple[Layer, ...] | PaperFilters
    training: dict[str, int | float | str]
    """How it was trained, for the record."""

    def save(self, path: str | Path) -> None:
        arrays = self.cascade._asdict()
        if isinstance(self.last_stage, PaperFilters):
            record: dict = {"preset": "paper", "strides": ()}
            arrays |= {f"paper_{name}": part for name, part in self.last_stage._asdict().items()}
        else:
            record = {"preset": "default", "strides": [layer.stride for layer in self.last_stage]}
            for index, layer in enumerate(self.last_stage):
                arrays[f"weights_{index}"] = layer.weights.astype(np.float16)
                arrays[f"bias_{index}"] = layer.bias
        save_archive(path, Metadata(format_version=1, training=self.training, **record), arrays)


def load_model(path: str | Path | None = None) -> Model:
    with reading_archive(DEFAULT_MODEL if path is None else Path(path), "model") as arrays:
        return _assemble(arrays)


def _assemble(arrays: dict[str, np.ndarray]) -> Model:
    """Kernels trust these shapes, so every one is checked."""
    metadata = Metadata.model_validate_json(arrays["metadata"].tobytes())

    def floats(name: str, *shape: int) -> np.ndarray:
        return checked_floats(name, arrays[name], shape)

    count = arrays["votes"].size
    filters = floats("filters", count, CHANNELS, WINDOW_CELLS, WINDOW_CELLS)
    cascade = Cascade(filters, *(floats(name, count) for name in Cascade._fields[1:]))
    if metadata.preset == "paper":
        count = arrays["paper_votes"].size
        spectra = floats("paper_spectra", count, *SPECTRUM_SHAPE)
        learners = PaperFilters(
            spectra, floats("paper_thresholds", count), floats("paper_votes", count)
        )
        return Model(cascade, learners, metadata.training)
    layers, extent, channels = [], PATCH, PLANES
    for index, stride in enumerate(metadata.strides):
        side, width = len(np.atleast_1d(arrays[f"weights_{index}"])), arrays[f"bias_{index}"].size
        if width % LANES or side > extent or stride > PATCH:
            raise ValueError(f"layer {index} does not fit the one before it")
        weights = floats(f"weights_{index}", side, side, channels, width)
        layers.append(Layer(weights, floats(f"bias_{index}", width), stride))
        extent, channels = (extent - side) // stride + 1, width
    if extent != 1:
        raise ValueError("the layers do not reduce a patch to one position")
    return Model(cascade, tuple(layers), metadata.training)
