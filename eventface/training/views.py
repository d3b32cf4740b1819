"""Patches cut from a batch of examples, on the GPU if they lie there.

These are the twins in PyTorch of what detection cuts in numba and OpenCV.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from eventface.compute.boxes import FACE_ASPECT
from eventface.compute.layers import BOX_UNIT
from eventface.events.patches import ENERGY_FLOOR, ROOT_FLOOR
from eventface.frames import inputs
from eventface.training.snapshots import unpacked

_WIDEST_TRIANGLE = 12


class Batch(NamedTuple):
    images: Tensor
    """[example, y, x, channel], in floats."""
    candidates: Tensor
    stretch: Tensor
    """[example, 1]: how much wider than high a sample is. A negative one mirrors."""

    def encode(self, boxes: Tensor) -> Tensor:
        """What a last layer should give for these boxes."""
        unit = self._unit()
        offset = (boxes[:, :2] + boxes[:, 2:] / 2 - self.candidates[:, :2]) / unit
        growth = torch.log(boxes[:, 2:] / _with_aspect(unit.abs()))
        return torch.cat([offset, growth], 1) / BOX_UNIT

    def decode(self, outputs: Tensor) -> Tensor:
        unit, outputs = self._unit(), outputs * BOX_UNIT
        extent = _with_aspect(unit.abs()) * outputs[:, 2:].clamp(-1, 1).exp()
        return torch.cat([self.candidates[:, :2] + outputs[:, :2] * unit - extent / 2, extent], 1)

    def _unit(self) -> Tensor:
        return torch.cat([self.candidates[:, 2:] * self.stretch, self.candidates[:, 2:]], 1)


def _with_aspect(extent: Tensor) -> Tensor:
    return torch.cat([extent[:, :1] * FACE_ASPECT, extent[:, 1:]], 1)


def surfaces(images: Tensor, *, vary: bool = True) -> Tensor:
    """Their strength may `vary`. A large face, read at a patch's size, is fainter than most."""
    values = images.view(torch.int8).to(torch.half if images.is_cuda else torch.float)
    chance = torch.rand_like(values[..., :1, :1, :1])
    return unpacked(values, (0.25 - 2 * chance**3).exp() if vary else 1)


def surface_patches(batch: Batch, side: int, face_share: float) -> Tensor:
    """[example, plane, y, x], as `events.patches.patches` gives them."""
    step = batch.candidates[:, 2:] / (side * face_share)
    radius = step.clamp(1, _WIDEST_TRIANGLE)[..., None]
    pixels = torch.arange(batch.images.shape[1], device=step.device)
    around = torch.arange(-_WIDEST_TRIANGLE, _WIDEST_TRIANGLE + 1, device=step.device)
    # What lies outside counts as zero, so each triangle is divided by its whole sum.
    across, down = (
        _triangles(centres, pixels, radius)
        / _triangles(centres % 1, around, radius).sum(2, keepdim=True)
        for centres in _centres(batch, side, step)
    )
    values = _resampled(batch.images, across, down)
    values = values * (values.abs() + ROOT_FLOOR).rsqrt()
    return values / (values.square().mean((1, 2, 3), keepdim=True).sqrt() + ENERGY_FLOOR)


def grey_patches(batch: Batch, side: int, face_share: float, *, vary: bool = True) -> Tensor:
    """[example, 1, y, x]. Their blur may `vary`, as that of a pyramid does between levels."""
    step, last = batch.candidates[:, 2:] / (side * face_share), batch.images.shape[1] - 1
    radius = step * (0.6 + 0.7 * torch.rand_like(step) if vary else 1)
    pixels = torch.arange(last + 1, device=step.device)
    across, down = (
        functional.normalize(
            _triangles(centres.clamp(0, last), pixels, radius.clamp(1)[..., None]), 1, 2
        )
        for centres in _centres(batch, side, step)
    )
    return _resampled(batch.images, across, down)


def local_contrast(grey: Tensor) -> Tensor:
    detail = grey - _box_mean(grey, inputs.MEAN_BOX)
    return detail / (_box_mean(detail.abs(), inputs.SPREAD_BOX) + inputs.FLAT_SPREAD)


def with_shading(grey: Tensor) -> Tensor:
    """[example, 2, y, x], as `frames.inputs.with_shading` gives them."""
    middle = inputs.middle_of(grey.shape[2])
    spread, mean = torch.std_mean(grey[..., middle, middle], (2, 3), correction=0, keepdim=True)
    shading = ((grey - mean) / (spread + inputs.FLAT_SPREAD)).clamp(*inputs.SHADING_RANGE)
    return torch.stack([local_contrast(grey)[:, 0], shading[:, 0]], 3).permute(0, 3, 1, 2)


def _box_mean(maps: Tensor, side: int) -> Tensor:
    """Of squares, by a matrix: pooling takes several times as long."""
    means = _running_means(maps.shape[2], side, maps.device)
    return means.T @ maps @ means


@functools.cache
def _running_means(length: int, side: int, on: torch.device) -> Tensor:
    padded = functional.pad(torch.eye(length, device=on), (side // 2,) * 2, "reflect")
    return functional.avg_pool1d(padded, side, 1)


def _centres(batch: Batch, side: int, step: Tensor) -> tuple[Tensor, Tensor]:
    """[example, sample] along x and along y, where a pixel's own centre is its index."""
    offsets = (torch.arange(side, device=step.device) - (side - 1) / 2) * step
    x, y = batch.candidates[:, :1] - 0.5, batch.candidates[:, 1:2] - 0.5
    return x + offsets * batch.stretch, y + offsets


def _triangles(centres: Tensor, pixels: Tensor, radius: Tensor) -> Tensor:
    return (radius - (centres[..., None] - pixels).abs_()).clamp_(0)


def _resampled(images: Tensor, across: Tensor, down: Tensor) -> Tensor:
    rows = torch.bmm(down.to(images.dtype), images.flatten(2)).unflatten(2, images.shape[2:])
    samples = torch.einsum("bxs,bysc->byxc", across.to(images.dtype), rows)
    return samples.float().contiguous().permute(0, 3, 1, 2)
