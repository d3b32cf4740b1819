"""What detection gives back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from eventface.core.events import Events


@dataclass(frozen=True, slots=True, order=True)
class Face:
    """A box in pixels from the top left, forehead to chin."""

    track_id: int
    x: float
    y: float
    w: float
    h: float
    score: float
    """From 0 to 1. A confirmed track scores 0.5 or more."""

    @property
    def box(self) -> np.ndarray:
        return np.array([self.x, self.y, self.w, self.h])


@dataclass(frozen=True, slots=True)
class Result:
    """The faces in one window or frame."""

    t_us: int
    """The window's end or the frame's time, on the source's own clock."""
    faces: tuple[Face, ...]
    branch: Literal["events", "frames"] = "events"
    picture: np.ndarray | None = field(default=None, compare=False, repr=False)
    """If pictures were asked for: the frame, or the surface in grey up to 50 times a second."""


class Frame(NamedTuple):
    t_us: int
    image: np.ndarray
    """[y, x] grey or [y, x, 3] RGB, of 8 or 16 bits."""
    corner: tuple[int, int] | None = None
    """Where it lies on an event sensor, if it comes from one."""
    exposure_us: int = 0
    made_by: int = 0
    """dv-processing's FrameSource."""


class Samples(NamedTuple):
    """IMU readings or triggers. Detection has no use for them, but a recording keeps them."""

    kind: str
    rows: np.ndarray


Part = Events | Frame | Samples


@dataclass
class Statistics:
    """Running totals of a run. Only a live source ever skips or drops anything."""

    events: int = 0
    skipped_scans: int = 0
    """Windows in which tracks were followed, but new faces not sought."""
    dropped_events: int = 0
    dropped_frames: int = 0
    late_events: int = 0
    """Events that came after their window had closed, and joined the open one."""
    reconnections: int = 0
    latency_s: float | None = None
    """From the end of the newest live window, as near as arrival times tell, to its result."""
