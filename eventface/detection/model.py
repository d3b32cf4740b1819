"""The event branch's model and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from eventface.compute.archive import checked_floats, reading_archive, save_archive
from eventface.compute.layers import Layer
from eventface.compute.simd import LANES
from eventface.core.bundled import DEFAULT_MODEL
from eventface.core.settings import Frozen
from eventface.detection.cascade import Cascade
from eventface.detection.paper import SPECTRUM_SHAPE, PaperFilters
from eventface.events.decay import PLANES
from eventface.events.features import CHANNELS, WINDOW_CELLS
from eventface.events.patches import PATCH, STAGE2_PATCH


class Metadata(Frozen):
    format_version: Literal[1]
    """Changes whenever the arrays, or the surface and features that they read, change meaning."""
    preset: Literal["default", "paper"]
    screen_strides: tuple[PositiveInt, ...] = Field(max_length=32)
    strides: tuple[PositiveInt, ...] = Field(max_length=32)
    training: dict[str, int | float | str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    cascade: Cascade
    stage2: tuple[Layer, ...]
    stage3: tuple[Layer, ...] | PaperFilters
    training: dict[str, int | float | str]
    """How it was trained, for the record."""

    def save(self, path: str | Path) -> None:
        arrays = self.cascade._asdict() | _arrays_of(self.stage2, "screen_")
        record: dict = {"screen_strides": [layer.stride for layer in self.stage2]}
        if isinstance(self.stage3, PaperFilters):
            record |= {"preset": "paper", "strides": ()}
            arrays |= {f"paper_{name}": part for name, part in self.stage3._asdict().items()}
        else:
            record |= {"preset": "default", "strides": [layer.stride for layer in self.stage3]}
            arrays |= _arrays_of(self.stage3, "")
        save_archive(path, Metadata(format_version=1, training=self.training, **record), arrays)


def _arrays_of(layers: tuple[Layer, ...], prefix: str) -> dict[str, np.ndarray]:
    arrays = {}
    for index, layer in enumerate(layers):
        arrays[f"{prefix}weights_{index}"] = layer.weights.astype(np.float16)
        arrays[f"{prefix}bias_{index}"] = layer.bias
    return arrays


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
    stage2 = _layers(arrays, "screen_", metadata.screen_strides, STAGE2_PATCH)
    if metadata.preset == "paper":
        count = arrays["paper_votes"].size
        spectra = floats("paper_spectra", count, *SPECTRUM_SHAPE)
        learners = PaperFilters(
            spectra, floats("paper_thresholds", count), floats("paper_votes", count)
        )
        return Model(cascade, stage2, learners, metadata.training)
    return Model(cascade, stage2, _layers(arrays, "", metadata.strides, PATCH), metadata.training)


def _layers(
    arrays: dict[str, np.ndarray], prefix: str, strides: tuple[int, ...], extent: int
) -> tuple[Layer, ...]:
    layers, channels, label = [], PLANES, prefix.replace("_", " ") + "layer"
    for index, stride in enumerate(strides):
        weights, bias = f"{prefix}weights_{index}", f"{prefix}bias_{index}"
        side, width = len(np.atleast_1d(arrays[weights])), arrays[bias].size
        if width % LANES or side > extent or stride > PATCH:
            raise ValueError(f"{label} {index} does not fit the one before it")
        filters = checked_floats(weights, arrays[weights], (side, side, channels, width))
        layers.append(Layer(filters, checked_floats(bias, arrays[bias], (width,)), stride))
        extent, channels = (extent - side) // stride + 1, width
    if extent != 1:
        raise ValueError(f"the {label}s do not reduce a patch to one position")
    return tuple(layers)
