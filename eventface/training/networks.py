"""Networks in PyTorch: students, which become layers for the numba runtime, and their teacher."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from eventface.compute import simd
from eventface.compute.layers import Layer
from eventface.compute.model_file import Geometry
from eventface.compute.simd import LANES

OUTPUTS = 5
"""The logit, and a box."""
Shape = tuple[int, int, Geometry]
"""The side of a layer's filters, their number, and the rest."""


class Convolution(nn.Module):
    """Its weights are the matrix [filter, tap], as the Muon optimiser needs them."""

    def __init__(self, channels: int, shape: Shape, *, normalised: bool = True) -> None:
        super().__init__()
        self.side, filters, self.geometry = shape
        taps = self.side**2 * channels
        self.weight = nn.Parameter(torch.randn(filters, taps) * (2 / taps) ** 0.5)
        self.norm = nn.BatchNorm2d(filters) if normalised else None
        self.bias = None if normalised else nn.Parameter(torch.zeros(filters))

    def forward(self, maps: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (self.side, self.side, -1)).permute(0, 3, 1, 2)
        maps = functional.conv2d(
            maps, weight, self.bias, self.geometry.stride, self.geometry.padding
        )
        return self.norm(maps) if self.norm else maps

    @torch.no_grad()
    def folded(self) -> Layer:
        """With the normalisation worked into its weights and bias."""
        weight, bias = self.weight, self.bias
        if norm := self.norm:
            statistics: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            weight, bias = nn.utils.fuse_linear_bn_weights(weight, bias, *statistics)
        assert bias is not None
        weights = weight.T.unflatten(0, (self.side, self.side, -1)).numpy(force=True)
        return Layer(simd.aligned(weights), bias.numpy(force=True), **self.geometry.model_dump())


class Student(nn.Module):
    """What `Network` runs: convolution, ReLU and max-pooling, and a last layer that is linear."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        super().__init__()
        self.layers = list(layers)
        self._registered = nn.ModuleList(layers)

    @classmethod
    def untrained(cls, channels: int, shapes: Sequence[Shape]) -> Student:
        widths = [channels, *(filters for _, filters, _ in shapes)]
        hidden = (Convolution(widths[index], shape) for index, shape in enumerate(shapes))
        return cls([*hidden, _last_layer(widths[-1], LANES)])

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> Student:
        convolutions = []
        for weights, bias, *geometry in layers:
            side, _, channels, filters = weights.shape
            shape = Geometry(**dict(zip(Layer._fields[2:], geometry, strict=True)))
            convolutions.append(Convolution(channels, (side, filters, shape), normalised=False))
            values = {"weight": weights.reshape(-1, filters).T, "bias": bias}
            convolutions[-1].load_state_dict({n: torch.tensor(v) for n, v in values.items()})
        return cls(convolutions)

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            maps = functional.relu(layer(maps), inplace=True)
            if layer.geometry.pool > 1:
                maps = functional.max_pool2d(maps, layer.geometry.pool, layer.geometry.pool_stride)
        return self.layers[-1](maps)[:, :OUTPUTS]

    def export(self) -> tuple[Layer, ...]:
        return tuple(layer.folded() for layer in self.layers)


class Teacher(nn.Module):
    """A residual network, about fifteen times a student's work. It never leaves training."""

    WIDTHS, BLOCKS, HIDDEN = (48, 96, 192), (1, 2, 2), 512

    def __init__(self, channels: int, side: int) -> None:
        super().__init__()
        parts: list[nn.Module] = []
        for width, blocks in zip(self.WIDTHS, self.BLOCKS, strict=True):
            halving = Convolution(channels, (4, width, Geometry(stride=2, padding=1)))
            parts += [halving, nn.ReLU(True), *(_Residual(width) for _ in range(blocks))]
            channels, side = width, side // 2
        parts += [Convolution(channels, (1, 64, Geometry())), nn.ReLU(True)]
        parts += [Convolution(64, (side, self.HIDDEN, Geometry())), nn.ReLU(True)]
        self.layers = nn.Sequential(*parts, _last_layer(self.HIDDEN, OUTPUTS))

    def forward(self, maps: Tensor) -> Tensor:
        return self.layers(maps)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (Convolution(width, (3, width, Geometry(padding=1))) for _ in range(2))
        self.branch = nn.Sequential(first, nn.ReLU(True), second)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(maps + self.branch(maps), inplace=True)


def _last_layer(channels: int, outputs: int) -> Convolution:
    layer = Convolution(channels, (1, outputs, Geometry()), normalised=False)
    nn.init.zeros_(layer.weight)
    return layer


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
