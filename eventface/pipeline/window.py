"""The one object that flows through the pipeline."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eventface.core.detections import Box, Detections
from eventface.core.events import Events
from eventface.core.results import Branch, Frame
from eventface.tracking.track import Track


class Sighting(NamedTuple):
    """A track as it was at one time."""

    track: Track
    box: Box
    score: float
    was_tentative: bool


@dataclass(slots=True)
class Window:
    """A stretch of events, or the moment of a frame, and what each stage has made of it."""

    t_us: int
    events: Events | None = None
    """Only if they were asked for, as gathering them takes time."""
    frame: Frame | None = None
    starts_afresh: bool = False
    """After a jump of the clock, a reconnection or a scene cut."""
    lost_events: float = 0.0
    """The events per pixel that are taken to have been lost just before it."""
    may_scan: bool = True
    is_reported: bool = True
    """False for a step within a long window, and for a window that is closed a second time."""
    detections: Detections | None = None
    """A frame comes with them, as its detector works on a thread of its own."""
    sightings: list[Sighting] = field(default_factory=list)
    picture: np.ndarray | None = None
    last_event_us: int | None = None
    surface_s: float = 0.0
    follow_s: float = 0.0
    scan_s: float = 0.0

    @property
    def branch(self) -> Branch:
        return "events" if self.frame is None else "frames"
