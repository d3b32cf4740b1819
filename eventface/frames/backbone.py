"""Backbones as data: the shipped one, VGG16, or a user's own weights."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from eventface.compute import simd
from eventface.compute.archive import checked_floats, reading_archive, save_archive
from eventface.compute.integer_layer import IntegerLayer
from eventface.compute.layers import Layer, transpose_filters
from eventface.compute.network import Stage
from eventface.compute.simd import LANES
from eventface.core.bundled import DEFAULT_BACKBONE
from eventface.core.errors import EventfaceError
from eventface.core.settings import Frozen

VGG16_REPOSITORY = "timm/vgg16.tv_in1k"
IMAGENET_MEAN, IMAGENET_SPREAD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
# Local contrast: the boxes over which mean and spread are taken, and the spread of flat grey.
MEAN_BOX, SPREAD_BOX, FLAT_SPREAD = (11, 11), (21, 21), 3.0
# The share of a face finder's last hidden neurons that may be selected: the most face-selective.
SELECTIVE_NEURONS = 4

Small = Annotated[int, Field(ge=1, le=16)]


class Geometry(Frozen):
    stride: Small = 1
    padding: int = Field(default=0, ge=0, le=16)
    pool: Small = 1
    pool_stride: Small = 1


class Metadata(Frozen):
    format_version: Literal[1]
    input: Literal["contrast", "imagenet"]
    """Grey, normalised by local contrast; or RGB, normalised as ImageNet models expect."""
    patch: int = Field(ge=16, le=512)
    """The side of the square round a face that the network is shown."""
    finds_faces: bool = False
    """Whether the last stage is not rectified, and gives a log-odds and a box."""
    stages: tuple[Geometry, ...] = Field(min_length=1, max_length=64)


@dataclass(frozen=True)
class Backbone:
    metadata: Metadata
    stages: tuple[Stage, ...]

    @cached_property
    def transposed(self) -> list[np.ndarray]:
        return [transpose_filters(stage.layer.weights) for stage in self.stages]

    @cached_property
    def candidates(self) -> np.ndarray:
        """The neurons of the last rectified stage that selection chooses from."""
        if self.metadata.finds_faces:
            return np.argsort(-self.stages[-1].layer.weights[0, 0, :, 0])[:SELECTIVE_NEURONS]
        return np.arange(self.stages[-1].layer.bias.size)

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """An 8-bit grey or RGB picture as [y, x, channel] input."""
        if self.metadata.input == "contrast":
            return local_contrast(
                image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            )
        return ((np.atleast_3d(image) - IMAGENET_MEAN) / IMAGENET_SPREAD).astype(np.float32)

    def save(self, path: Path) -> None:
        arrays = {}
        for index, stage in enumerate(self.stages):
            arrays[f"weights_{index}"] = stage.layer.weights.astype(np.float16)
            arrays[f"bias_{index}"] = stage.layer.bias
        save_archive(path, self.metadata, arrays)


def local_contrast(grey: np.ndarray) -> np.ndarray:
    detail = cv2.subtract(grey, cv2.boxFilter(grey, cv2.CV_32F, MEAN_BOX), dtype=cv2.CV_32F)
    detail /= cv2.blur(np.abs(detail), SPREAD_BOX) + np.float32(FLAT_SPREAD)
    return detail[..., None]


def load_backbone(name: str | Path = "default") -> Backbone:
    path = {"default": lambda: DEFAULT_BACKBONE, "vgg16": _fetch_vgg16}.get(
        str(name), lambda: Path(name)
    )()
    if path.suffix.lower() == ".safetensors":
        return _from_torch_names(path)
    with reading_archive(path, "backbone") as arrays:
        metadata = Metadata.model_validate_json(arrays["metadata"].tobytes())
        count = len(metadata.stages)
        loaded = assemble(
            metadata, [(arrays[f"weights_{i}"], arrays[f"bias_{i}"]) for i in range(count)]
        )
    first, *rest = loaded.stages  # The picture's own channels do not pair up.
    faster = (stage._replace(in_integers=IntegerLayer(stage.layer)) for stage in rest)
    return Backbone(metadata, (first, *faster)) if metadata.finds_faces else loaded


def assemble(metadata: Metadata, arrays: list[tuple[np.ndarray, np.ndarray]]) -> Backbone:
    """From weights as [y, x, input, filter]. Kernels trust the shapes, so every one is checked."""
    stages, extent, channels = [], metadata.patch, 1 if metadata.input == "contrast" else 3
    spare_inputs = 0
    for index, (geometry, (weights, bias)) in enumerate(zip(metadata.stages, arrays, strict=True)):
        side, spare = len(np.atleast_1d(weights)), -bias.size % LANES
        weights = checked_floats(f"weights_{index}", weights, (side, side, channels, bias.size))
        weights = simd.aligned(np.pad(weights, ((0, 0), (0, 0), (0, spare_inputs), (0, spare))))
        layer = Layer(
            weights,
            np.pad(checked_floats(f"bias_{index}", bias, (bias.size,)), (0, spare)),
            geometry.stride,
        )
        stages.append(Stage(layer, geometry.padding, geometry.pool, geometry.pool_stride))
        extent = (extent + 2 * geometry.padding - side) // geometry.stride + 1
        if index < len(arrays) - 1 and geometry.pool > 1:
            extent = (extent - geometry.pool) // geometry.pool_stride + 1
        if extent < 1:
            raise ValueError(f"a patch of {metadata.patch} px is too small for stage {index}")
        channels, spare_inputs = bias.size, spare
    if metadata.finds_faces and metadata.stages != FINDER_GEOMETRY:
        raise ValueError("only the geometry that `eventface train` makes can find faces")
    if (
        metadata.finds_faces
        and (metadata.input, metadata.patch, [len(w) for w, _ in arrays]) != FINDER_FORM
    ):
        raise ValueError("only the form that `eventface train` makes can find faces")
    return Backbone(metadata, tuple(stages))


FINDER_GEOMETRY = (
    Geometry(stride=2, pool=2, pool_stride=2),
    Geometry(pool=2, pool_stride=2),
    *[Geometry()] * 3,
)
FINDER_FORM: tuple = ("contrast", 64, [6, 4, 2, 3, 1])
"""Input, patch and filter sides. The last neurons each see 48 px, and lie 8 px apart."""


def _fetch_vgg16() -> Path:
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(VGG16_REPOSITORY, "model.safetensors"))
    except ImportError as error:
        raise EventfaceError("vgg16 needs: pip install huggingface-hub safetensors") from error
    except Exception as error:  # The hub's errors share no base class.
        raise EventfaceError(f"{VGG16_REPOSITORY}: {str(error).splitlines()[0]}") from error


def _from_torch_names(path: Path) -> Backbone:
    """`features.N.weight`, as torchvision and timm name VGG and AlexNet. A gap in N is a pool."""
    try:
        from safetensors import SafetensorError, safe_open
    except ImportError as error:
        raise EventfaceError(f"{path}: this format needs: pip install safetensors") from error
    try:
        with safe_open(path, "numpy") as file:
            names = (re.fullmatch(r"features\.(\d+)\.weight", name) for name in list(file.keys()))
            numbers = sorted(int(name[1]) for name in names if name)
            if not numbers:
                raise ValueError("it holds no features.N.weight")
            arrays = [
                (
                    file.get_tensor(f"features.{n}.weight").transpose(2, 3, 1, 0),
                    file.get_tensor(f"features.{n}.bias"),
                )
                for n in numbers
            ]
        is_alexnet, stages = len(arrays[0][0]) == 11, []
        for (number, following), (weights, _) in zip(
            itertools.pairwise([*numbers, 0]), arrays, strict=True
        ):
            pooling = {"pool": 2 + is_alexnet, "pool_stride": 2} if following - number > 2 else {}
            reach = (
                {"stride": 4, "padding": 2}
                if len(weights) == 11
                else {"padding": len(weights) // 2}
            )
            stages.append(Geometry(**reach | pooling))
        return assemble(
            Metadata(format_version=1, input="imagenet", patch=128, stages=tuple(stages)), arrays
        )
    except (OSError, ValueError, TypeError, SafetensorError) as error:
        raise EventfaceError(f"{path}: not a plain conv/ReLU/max-pool network: {error}") from error
