"""What detection gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True, slots=True)
class Face:
    """A box in pixels from the top left, forehead to chin."""

    track_id: int
    x: float
    y: float
    w: float
    h: float
    score: float
    """From 0 to 1. A confirmed track scores 0.5 or more."""


@dataclass(frozen=True, slots=True)
class Result:
    """The faces in one window."""

    t_us: int
    """The window's end, on the source's own clock."""
    faces: tuple[Face, ...]
    branch: Literal["events", "frames"] = "events"
    picture: np.ndarray | None = field(default=None, compare=False, repr=False)
    """The surface in 8-bit grey, if pictures were asked for; at most 50 a second."""
