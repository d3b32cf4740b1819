"""The event branch's model."""

from dataclasses import dataclass, field
from pathlib import Path

from eventface.compute.calibration import Calibration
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
        ModelFile(metadata, arrays | arrays_of(networks)).save(path)


def load_model(path: str | Path | None = None) -> Model:
    with reading_model(DEFAULT_MODEL if path is None else Path(path), "events") as file:
        count, metadata = file.arrays["votes"].size, file.metadata
        filters = file.floats("filters", count, CHANNELS, WINDOW_CELLS, WINDOW_CELLS)
        cascade = Cascade(filters, *(file.floats(name, count) for name in Cascade._fields[1:]))
        stage3 = _stage(file, "stage3") if "stage3" in metadata.networks else _paper_filters(file)
        if metadata.calibration is None:
            raise KeyError("calibration")
        return Model(
            cascade, _stage(file, "stage2"), stage3, metadata.calibration, metadata.training
        )


def _stage(file: ModelFile, name: str) -> tuple[Layer, ...]:
    architecture, (layers, extent) = file.metadata.networks[name], file.layers(name)
    if (architecture.input, architecture.patch, extent) != ("surface", _PATCHES[name], 1):
        raise ValueError(f"{name} does not reduce a patch of the surface to one position")
    return layers


def _paper_filters(file: ModelFile) -> PaperFilters:
    count = file.arrays["paper_votes"].size
    return PaperFilters(
        file.floats("paper_spectra", count, *SPECTRUM_SHAPE),
        file.floats("paper_thresholds", count),
        file.floats("paper_votes", count),
    )
