"""Backbones as data: the shipped one, VGG16, or a user's own weights."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from eventface.compute.calibration import Calibration
from eventface.compute.embedding import Embedding
from eventface.compute.model_file import (
    Architecture,
    Geometry,
    Input,
    Metadata,
    ModelFile,
    arrays_of,
    reading_model,
)
from eventface.compute.network import Network
from eventface.core.bundled import DEFAULT_BACKBONE
from eventface.core.errors import EventfaceError
from eventface.frames.inputs import local_contrast

VGG16_REPOSITORY = "timm/vgg16.tv_in1k"
IMAGENET_MEAN, IMAGENET_SPREAD = np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4])
# The share of a face finder's last hidden neurons that may be selected: the most face-selective.
SELECTIVE_NEURONS = 4

DETECTOR_ARCHITECTURE = Architecture(
    input="contrast",
    patch=64,
    layers=(
        Geometry(stride=2, pool=2, pool_stride=2),
        Geometry(pool=2, pool_stride=2),
        *[Geometry()] * 3,
    ),
)
DETECTOR_FILTER_SIDES = [6, 4, 2, 3, 1]
"""With these, the last neurons each see 48 px, and lie 8 px apart."""
_VERIFIER_INPUT: tuple[Input, int] = ("shading", DETECTOR_ARCHITECTURE.patch)


@dataclass(frozen=True)
class Backbone:
    architecture: Architecture
    network: Network
    calibration: Calibration | None
    """Only a backbone that finds faces has one. Its last layer gives a logit and a box."""
    embedding: Embedding | None = None
    verifier: Network | None = None
    """A larger network for one face's square. With it, the backbone's logits only propose."""

    @property
    def selectable(self) -> np.ndarray:
        """The neurons of the last layer with a ReLU that selection chooses from."""
        last = self.network.layers[-1]
        if self.calibration:
            return np.argsort(-last.weights[0, 0, :, 0])[:SELECTIVE_NEURONS]
        return np.arange(last.bias.size)

    def prepare(self, image: np.ndarray) -> np.ndarray:
        """An 8-bit grey or RGB picture as [y, x, channel] input."""
        if self.architecture.input == "contrast":
            return local_contrast(
                image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            )
        return ((np.atleast_3d(image) - IMAGENET_MEAN) / IMAGENET_SPREAD).astype(np.float32)

    def save(self, path: Path) -> None:
        networks = {"backbone": self.architecture}
        layers = {"backbone": self.network.layers}
        if self.verifier:
            layers["verifier"] = self.verifier.layers
            networks["verifier"] = Architecture.of(*_VERIFIER_INPUT, self.verifier.layers)
        metadata = Metadata(branch="frames", networks=networks, calibration=self.calibration)
        ModelFile(metadata, arrays_of(layers, self.embedding)).save(path)


def load_backbone(name: str | Path = "default") -> Backbone:
    path = {"default": lambda: DEFAULT_BACKBONE, "vgg16": _fetch_vgg16}.get(
        str(name), lambda: Path(name)
    )()
    if path.suffix.lower() == ".safetensors":
        return _from_torch_names(path)
    with reading_model(path, "frames") as file:
        return backbone_of(file)


def assemble(architecture: Architecture, arrays: list[tuple[np.ndarray, np.ndarray]]) -> Backbone:
    """One that finds no faces, from each layer's weights, as [y, x, input, filter], and bias."""
    named = {
        f"backbone_{name}_{index}": array
        for index, layer in enumerate(arrays)
        for name, array in zip(("weights", "bias"), layer, strict=True)
    }
    metadata = Metadata(branch="frames", networks={"backbone": architecture})
    return backbone_of(ModelFile(metadata, named))


def backbone_of(file: ModelFile) -> Backbone:
    architecture, calibration = file.metadata.networks["backbone"], file.metadata.calibration
    if architecture.input not in ("contrast", "imagenet"):
        raise ValueError("its input must be contrast or imagenet")
    (layers, shapes), finds_faces = file.layers("backbone"), calibration is not None
    form = (architecture, [len(layer.weights) for layer in layers])
    if finds_faces and form != (DETECTOR_ARCHITECTURE, DETECTOR_FILTER_SIDES):
        raise ValueError("only the architecture that `eventface train` makes can find faces")
    network = Network(layers, linear_end=finds_faces, quantised=finds_faces)
    verifier = None
    if square := file.metadata.networks.get("verifier"):
        layers, shapes = file.layers("verifier")
        if (square.input, square.patch) != _VERIFIER_INPUT or shapes[-1][0] != 1:
            raise ValueError("the verifier does not reduce a face's square to one position")
        verifier = Network(layers, quantised=True)
    return Backbone(architecture, network, calibration, file.embedding(shapes), verifier)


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
        return assemble(Architecture(input="imagenet", patch=128, layers=tuple(stages)), arrays)
    except (OSError, ValueError, TypeError, SafetensorError) as error:
        raise EventfaceError(f"{path}: not a plain conv/ReLU/max-pool network: {error}") from error
