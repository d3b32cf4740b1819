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
# Each is drawn in proportion to its last error plus this, so that all of them recur.
EASY_BACKGROUND, EASY_FACE = 0.01, 0.25
# Some of the worst are faces that have no label, and labels on what shows no face.
LARGEST_ERROR = 0.5
ALARM = 0.4


class Drawn(NamedTuple):
    batch: Batch
    """Faces first, then background."""
    boxes: Tensor
    """Of those faces."""
    faces: Tensor
    backgrounds: Tensor
    """The indices of both in the pool."""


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


class _Lottery:
    """Draws indices into a table [example, entry], the more often the larger their error."""

    def __init__(self, examples: int, entries: int, easy: float, on: torch.device) -> None:
        self._weights, self._easy = torch.zeros((examples, entries), device=on), easy
        self._cumulative = torch.empty(0)

    def enter(self, slots: Tensor, errors: Tensor, usable: Tensor) -> None:
        self._weights[slots] = self._weight(errors).where(usable, 0)

    def revise(self, drawn: Tensor, errors: Tensor) -> None:
        self._weights.view(-1)[drawn] = self._weight(errors)

    def refresh(self) -> bool:
        """Whether there is anything to draw."""
        self._cumulative = self._weights.flatten().cumsum(0, dtype=torch.double)
        return bool(self._cumulative[-1])

    def draw(self, count: int) -> Tensor:
        marks = self._cumulative.new_empty(count).uniform_() * self._cumulative[-1]
        return torch.searchsorted(self._cumulative, marks)

    def _weight(self, errors: Tensor) -> Tensor:
        return errors.float().clamp(max=LARGEST_ERROR) + self._easy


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
        self._face_lottery = _Lottery(capacity, MOST_BOXES, EASY_FACE, on)
        self._background_lottery = _Lottery(capacity, BACKGROUNDS, EASY_BACKGROUND, on)
        self._added, self.has_faces = 0, False

    def add(self, examples: Examples) -> Tensor:
        """The slots that they have taken. Their backgrounds are to be set next."""
        images, faces, unclear = (torch.from_numpy(part).to(self.device) for part in examples)
        slots = (self._added + torch.arange(len(images), device=self.device)) % len(self._images)
        self._images[slots], self._faces[slots] = images, faces
        self._labelled[slots] = candidates_of(torch.cat([faces, unclear], 1))
        self._face_lottery.enter(slots, faces.new_ones(()), faces[..., 0].isfinite())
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
        self._background_lottery.enter(slots, scores, usable)

    def refresh(self) -> None:
        """Draws go by the examples and the scores as of this call."""
        self.has_faces = self._face_lottery.refresh()
        self._background_lottery.refresh()

    def draw(self, faces: int, backgrounds: int) -> Drawn:
        on = self.device
        rows, chosen = self._face_lottery.draw(faces), self._background_lottery.draw(backgrounds)
        boxes = self._faces.view(-1, 4)[rows]
        # Close, as when tracking, or as far off as a proposal.
        near = jitter(candidates_of(boxes), 0.02 + 0.13 * torch.rand(faces, 1, device=on))
        candidates = torch.cat([near, jitter(self._backgrounds[chosen], 0.02)])
        noise = torch.randn(len(candidates), 2, device=on)
        stretch = (0.04 * noise[:, :1]).exp().copysign(noise[:, 1:])
        slots = torch.cat([rows // MOST_BOXES, chosen // BACKGROUNDS])
        return Drawn(self.batch(slots, candidates, stretch), boxes, rows, chosen)

    def rescore(self, drawn: Drawn, scores: Tensor, boxes: Tensor) -> None:
        """A track moves to the box that a network gives, so a false alarm is chased there too."""
        faces, chosen = len(drawn.faces), drawn.backgrounds
        alarms, moved = scores[faces:], candidates_of(boxes[faces:])
        chased = (alarms > ALARM) & self.is_background(chosen // BACKGROUNDS, moved[:, None])[:, 0]
        self._backgrounds[chosen] = moved.where(chased[:, None], self._backgrounds[chosen])
        self._face_lottery.revise(drawn.faces, 1 - scores[:faces])
        self._background_lottery.revise(chosen, alarms)
