"""The one model file: a NumPy archive of plain arrays and one JSON record. Loading runs no code."""

import json
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from eventface.compute import simd
from eventface.compute.calibration import Calibration
from eventface.compute.embedding import DIMENSIONS, HIDDEN_LAYER, Embedding
from eventface.compute.layers import Layer
from eventface.compute.simd import LANES
from eventface.core.errors import EventfaceError
from eventface.core.results import Branch
from eventface.core.settings import Frozen, explain

MAX_ARCHIVE_BYTES = 64 * 2**20
NUMPY_FAULTS = (
    EOFError,
    MemoryError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
"""What numpy and zipfile raise for a damaged file, beside ValueError and OSError."""
USUAL_CALIBRATION: dict[Branch, Calibration] = {
    "events": Calibration(slope=0.841, intercept=0.96),
    "frames": Calibration(slope=0.735, intercept=-0.753),
}
"""Those of the models of 0.1.0, for files of version 1 and for checkpoints, which have none."""

Input = Literal["surface", "contrast", "shading", "imagenet"]
"""The event surface; grey in local contrast; that and its shading; or RGB as ImageNet has it."""
Training = dict[str, int | float | str]
_CHANNELS = {"surface": 4, "contrast": 1, "shading": 2, "imagenet": 3}
_NOUNS = {"events": "model", "frames": "backbone"}
_Small = Annotated[int, Field(ge=1, le=16)]


class Geometry(Frozen):
    stride: _Small = 1
    padding: int = Field(default=0, ge=0, le=16)
    pool: _Small = 1
    pool_stride: _Small = 1


class Architecture(Frozen):
    input: Input
    patch: int = Field(ge=16, le=512)
    """The side of the square round a face that the network is shown."""
    layers: tuple[Geometry, ...] = Field(min_length=1, max_length=64)

    @classmethod
    def of(cls, kind: Input, patch: int, layers: Sequence[Layer]) -> Architecture:
        names = Geometry.model_fields
        shapes = [Geometry(**{name: getattr(layer, name) for name in names}) for layer in layers]
        return cls(input=kind, patch=patch, layers=tuple(shapes))


class Metadata(Frozen):
    format_version: Literal[2] = 2
    """Changes whenever the arrays, or the surface and features that they read, change meaning."""
    branch: Branch
    networks: dict[str, Architecture]
    calibration: Calibration | None = None
    """None for a backbone that finds no faces, and only makes response maps."""
    training: Training = Field(default_factory=dict)
    """How it was trained, for the record."""


@dataclass(frozen=True)
class ModelFile:
    """Kernels trust the shapes of what is taken from here, so every one is checked."""

    metadata: Metadata
    arrays: dict[str, np.ndarray]

    def floats(self, name: str, *shape: int) -> np.ndarray:
        array = self.arrays[name]
        if array.shape != shape or not array.size or array.dtype.kind != "f":
            raise ValueError(f"{name} should hold floats of shape {shape}")
        if not (np.abs(array) < 1e4).all():
            raise ValueError(f"{name} holds values that are out of range")
        return simd.aligned(array)

    def layers(self, network: str) -> tuple[tuple[Layer, ...], list[tuple[int, int, int]]]:
        """A network's layers, padded to whole vectors, and the shapes of their maps for a patch."""
        architecture, layers, shapes = self.metadata.networks[network], [], []
        extent, channels, spare_inputs = architecture.patch, _CHANNELS[architecture.input], 0
        for index, geometry in enumerate(architecture.layers):
            weights, bias = f"{network}_weights_{index}", f"{network}_bias_{index}"
            side, width = len(np.atleast_1d(self.arrays[weights])), self.arrays[bias].size
            spare = -width % LANES
            filters = self.floats(weights, side, side, channels, width)
            filters = simd.aligned(np.pad(filters, ((0, 0), (0, 0), (0, spare_inputs), (0, spare))))
            biases = np.pad(self.floats(bias, width), (0, spare))
            layers.append(Layer(filters, biases, **geometry.model_dump()))
            extent = (extent + 2 * geometry.padding - side) // geometry.stride + 1
            shapes.append((extent, extent, biases.size))
            if index < len(architecture.layers) - 1 and geometry.pool > 1:
                extent = (extent - geometry.pool) // geometry.pool_stride + 1
            if extent < 1:
                raise ValueError(f"a patch is too small for layer {index} of {network}")
            channels, spare_inputs = width, spare
        return tuple(layers), shapes

    def embedding(self, shapes: Sequence[tuple[int, int, int]]) -> Embedding | None:
        """For the network whose maps have these shapes, if the file holds one."""
        if "embedding_weights" not in self.arrays:
            return None
        weights = self.floats("embedding_weights", *shapes[HIDDEN_LAYER:][0], DIMENSIONS)
        return Embedding(weights, self.floats("embedding_bias", DIMENSIONS))

    def save(self, path: str | Path) -> None:
        record = np.frombuffer(self.metadata.model_dump_json().encode(), np.uint8)
        with Path(path).open("wb") as file:
            np.savez_compressed(file, metadata=record, allow_pickle=False, **self.arrays)


def arrays_of(
    networks: Mapping[str, Sequence[Layer]], embedding: Embedding | None
) -> dict[str, np.ndarray]:
    arrays = {}
    if embedding:
        arrays["embedding_weights"] = embedding.weights.astype(np.float16)
        arrays["embedding_bias"] = embedding.bias
    for name, layers in networks.items():
        for index, layer in enumerate(layers):
            arrays[f"{name}_weights_{index}"] = layer.weights.astype(np.float16)
            arrays[f"{name}_bias_{index}"] = layer.bias
    return arrays


@contextmanager
def reading_model(path: Path, branch: Branch | None = None) -> Iterator[ModelFile]:
    """Whatever is found wrong, here or in the block, becomes one line that names the file."""
    noun = _NOUNS[branch or "events"]
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 20} MiB")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in archive.namelist()
            }
        record = dict(json.loads(arrays.pop("metadata").tobytes()))
        if record["format_version"] == 1:
            record, arrays = _from_version_1(record, arrays)
        file = ModelFile(Metadata.model_validate(record), arrays)
        if branch not in (None, file.metadata.branch):
            raise ValueError(f"it is for the {file.metadata.branch} branch")
        yield file
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror or error}") from error
    except ValidationError as error:
        raise EventfaceError(
            f"{path}: not a {noun} that this version can use: {explain(error)}"
        ) from error
    except KeyError as error:
        raise EventfaceError(f"{path}: not an eventface {noun}: it lacks {error}") from error
    except (ValueError, *NUMPY_FAULTS) as error:
        raise EventfaceError(f"{path}: not an eventface {noun}: {error}") from error


def _from_version_1(record: dict[str, Any], arrays: dict) -> tuple[dict[str, Any], dict]:
    """Each branch had a record of its own, and neither had a calibration."""

    def on_surface(patch: int, strides: list[int]) -> dict[str, Any]:
        return {"input": "surface", "patch": patch, "layers": [{"stride": n} for n in strides]}

    if "preset" in record:
        networks = {"stage2": on_surface(32, record["screen_strides"])}
        if record["preset"] != "paper":
            networks["stage3"] = on_surface(48, record["strides"])
        unnamed, calibration = "stage3", USUAL_CALIBRATION["events"]
        upgraded = {"branch": "events", "training": record.get("training", {})}
    else:
        form = {"input": record["input"], "patch": record["patch"], "layers": record["stages"]}
        networks, unnamed, upgraded = {"backbone": form}, "backbone", {"branch": "frames"}
        calibration = USUAL_CALIBRATION["frames"]
    if "preset" in record or record.get("finds_faces"):
        upgraded["calibration"] = calibration
    renamed = {
        re.sub("^(?=weights_|bias_)", f"{unnamed}_", name).replace("screen_", "stage2_"): array
        for name, array in arrays.items()
    }
    return upgraded | {"networks": networks}, renamed
