"""The examples in use, with the faces and the background candidates that batches are drawn from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eventface.compute.boxes import FACE_ASPECT
from eventface.training.examples import MOST_BOXES, Examples
from eventface.training.mining import BACKGROUND_IOU, BACKGROUNDS, SMALLEST_CANDIDATE
from eventface.training.views import Batch

CPU_BYTES, GPU_SHARE = 4 * 2**30, 0.6
# Background is drawn in proportion to its last score plus this, so that all of it recurs.
EASY_WEIGHT = 0.01
# Some of what scores highest is a face that has no label.
HIGHEST_WEIGHT = 0.5
ALARM = 0.4


class Drawn(NamedTuple):
    batch: Batch
    """Faces first, then background."""
    boxes: Tensor
    """Of those faces."""
    backgrounds: Tensor
    """Their indices in the pool."""


def candidates_of(boxes: Tensor) -> Tensor:
    size = (boxes[..., 2:3] * boxes[..., 3:] / FACE_ASPECT).sqrt()
    return torch.cat([boxes[..., :2] + boxes[..., 2:] / 2, size], -1)


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of the boxes of two candidates, and 0 where one is NaN."""
    a, b, apart = first[..., 2], second[..., 2], (first - second).abs()
    width, height = (
        torch.minimum((a + b) / 2 - distance, torch.minimum(a, b)).clamp(0)
        for distance in (apart[..., 0] / FACE_ASPECT, apart[..., 1])
    )
    return (width * height / (a * a + b * b - width * height)).nan_to_num(0)


def jitter(candidates: Tensor, shift: Tensor | float) -> Tensor:
    """Move by about `shift` times the size, and scale by one and a half times as much."""
    noise, size = torch.randn_like(candidates) * shift, candidates[:, 2:]
    return torch.cat(
        [candidates[:, :2] + noise[:, :2] * size, size * (1.5 * noise[:, 2:]).exp()], 1
    )


class Pool:
    """Where memory runs out, new examples take the places of the oldest."""

    def __init__(
        self,
        most: int,
        shape: tuple[int, ...],
        decode: Callable[[Tensor], Tensor],
        on: torch.device,
    ) -> None:
        room = GPU_SHARE * torch.cuda.mem_get_info(on)[0] if on.type == "cuda" else CPU_BYTES
        capacity, self._decode, self.device = min(most, int(room / np.prod(shape))), decode, on
        self._images = torch.empty((capacity, *shape), dtype=torch.uint8, device=on)
        self._faces = torch.full((capacity, MOST_BOXES, 4), torch.nan, device=on)
        self._labelled = torch.zeros((capacity, 2 * MOST_BOXES, 3), device=on)
        self._backgrounds = torch.ones((capacity * BACKGROUNDS, 3), device=on)
        self._weights = torch.zeros(capacity * BACKGROUNDS, device=on)
        self._added = 0
        self._face_rows = self._cumulative = torch.empty(0)

    def add(self, examples: Examples) -> Tensor:
        """The slots that they have taken. Their backgrounds are to be set next."""
        images, faces, unclear = (torch.from_numpy(part).to(self.device) for part in examples)
        slots = (self._added + torch.arange(len(images), device=self.device)) % len(self._images)
        self._images[slots], self._faces[slots] = images, faces
        self._labelled[slots] = candidates_of(torch.cat([faces, unclear], 1))
        self._added += len(images)
        return slots

    def batch(self, slots: Tensor, candidates: Tensor, stretch: Tensor | None = None) -> Batch:
        plain = torch.ones_like(candidates[:, :1])
        return Batch(
            self._decode(self._images[slots]), candidates, plain if stretch is None else stretch
        )

    def is_background(self, slots: Tensor, candidates: Tensor) -> Tensor:
        """For [slot, candidate, 3]."""
        overlaps = overlap(candidates[:, :, None], self._labelled[slots, None])
        return (overlaps.amax(2) < BACKGROUND_IOU) & (candidates[..., 2] > 0.8 * SMALLEST_CANDIDATE)

    def set_backgrounds(self, slots: Tensor, candidates: Tensor, scores: Tensor) -> None:
        """From [slot, BACKGROUNDS] candidates. Those on a face, or NaN, are never drawn."""
        usable = self.is_background(slots, candidates)
        self._backgrounds.view(-1, BACKGROUNDS, 3)[slots] = candidates.nan_to_num(1)
        self._weights.view(-1, BACKGROUNDS)[slots] = _weight(scores).where(usable, 0)

    def refresh(self) -> None:
        """Draws go by the examples and the scores as of this call."""
        self._face_rows = self._faces[..., 0].flatten().isfinite().nonzero()[:, 0]
        self._cumulative = self._weights.double().cumsum(0)

    @property
    def has_faces(self) -> bool:
        return len(self._face_rows) > 0

    def draw(self, faces: int, backgrounds: int) -> Drawn:
        on = self.device
        rows = self._face_rows[torch.randint(len(self._face_rows), (faces,), device=on)]
        boxes = self._faces.view(-1, 4)[rows]
        # Close, as when tracking, or as far off as a proposal.
        near = jitter(candidates_of(boxes), 0.02 + 0.13 * torch.rand(faces, 1, device=on))
        marks = torch.rand(backgrounds, dtype=torch.double, device=on) * self._cumulative[-1]
        chosen = torch.searchsorted(self._cumulative, marks)
        candidates = torch.cat([near, jitter(self._backgrounds[chosen], 0.02)])
        noise = torch.randn(len(candidates), 2, device=on)
        stretch = (0.04 * noise[:, :1]).exp().copysign(noise[:, 1:])
        slots = torch.cat([rows // MOST_BOXES, chosen // BACKGROUNDS])
        return Drawn(self.batch(slots, candidates, stretch), boxes, chosen)

    def rescore(self, chosen: Tensor, scores: Tensor, boxes: Tensor) -> None:
        """A track moves to the box that a network gives, so a false alarm is chased there too."""
        moved = candidates_of(boxes)
        chased = (scores > ALARM) & self.is_background(chosen // BACKGROUNDS, moved[:, None])[:, 0]
        self._backgrounds[chosen] = moved.where(chased[:, None], self._backgrounds[chosen])
        self._weights[chosen] = _weight(scores)


def _weight(scores: Tensor) -> Tensor:
    return scores.float().clamp(max=HIGHEST_WEIGHT) + EASY_WEIGHT
