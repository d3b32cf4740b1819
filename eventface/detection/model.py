"""The event branch's model."""

from dataclasses import dataclass, field
from pathlib import Path

from eventface.compute.calibration import Calibration
from eventface.compute.embedding import Embedding
from eventface.compute.layers import Layer
from eventface.compute.model_file import (
    USUAL_CALIBRATION,
    Architecture,
    Metadata,
    ModelFile,
    Training,
    arrays_of,
    reading_model,
)
from eventface.core.bundled import DEFAULT_MODEL
from eventface.detection.cascade import Cascade
from eventface.detection.paper import SPECTRUM_SHAPE, PaperFilters
from eventface.events.features import CHANNELS, WINDOW_CELLS
from eventface.events.patches import PATCH, STAGE2_PATCH

_PATCHES = {"stage2": STAGE2_PATCH, "stage3": PATCH}


@dataclass(frozen=True)
class Model:
    cascade: Cascade
    stage2: tuple[Layer, ...]
    stage3: tuple[Layer, ...] | PaperFilters
    calibration: Calibration = USUAL_CALIBRATION["events"]
    """Of stage 3."""
    training: Training = field(default_factory=dict)
    embedding: Embedding | None = None
    """Of stage 3. Without one, the tracker goes by motion alone."""

    def save(self, path: str | Path) -> None:
        arrays, networks = self.cascade._asdict(), {"stage2": self.stage2}
        if isinstance(self.stage3, PaperFilters):
            arrays |= {f"paper_{name}": part for name, part in self.stage3._asdict().items()}
        else:
            networks["stage3"] = self.stage3
        metadata = Metadata(
            branch="events",
            networks={n: Architecture.of("surface", _PATCHES[n], networks[n]) for n in networks},
            calibration=self.calibration,
            training=self.training,
        )
        ModelFile(metadata, arrays | arrays_of(networks, self.embedding)).save(path)


def load_model(path: str | Path | None = None) -> Model:
    with reading_model(DEFAULT_MODEL if path is None else Path(path), "events") as file:
        return model_of(file)


def model_of(file: ModelFile) -> Model:
    count, metadata = file.arrays["votes"].size, file.metadata
    filters = file.floats("filters", count, CHANNELS, WINDOW_CELLS, WINDOW_CELLS)
    cascade = Cascade(filters, *(file.floats(name, count) for name in Cascade._fields[1:]))
    if metadata.calibration is None:
        raise KeyError("calibration")
    stage2, record = _stage(file, "stage2")[0], (metadata.calibration, metadata.training)
    if "stage3" not in metadata.networks:
        return Model(cascade, stage2, _paper_filters(file), *record)
    stage3, shapes = _stage(file, "stage3")
    return Model(cascade, stage2, stage3, *record, file.embedding(shapes))


def _stage(file: ModelFile, name: str) -> tuple[tuple[Layer, ...], list[tuple[int, int, int]]]:
    architecture, (layers, shapes) = file.metadata.networks[name], file.layers(name)
    if (architecture.input, architecture.patch, shapes[-1][0]) != ("surface", _PATCHES[name], 1):
        raise ValueError(f"{name} does not reduce a patch of the surface to one position")
    return layers, shapes


def _paper_filters(file: ModelFile) -> PaperFilters:
    count = file.arrays["paper_votes"].size
    return PaperFilters(
        file.floats("paper_spectra", count, *SPECTRUM_SHAPE),
        file.floats("paper_thresholds", count),
        file.floats("paper_votes", count),
    )
