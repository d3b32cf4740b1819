"""What passes between the detectors and the tracker."""

import enum
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

NO_BOXES = np.empty((0, 4))
Box = tuple[float, float, float, float]
"""x, y, w and h."""
Kind = Literal["kcf", "events", "frames"]


class TrackState(enum.Enum):
    TENTATIVE = enum.auto()
    """Seen, but not yet believed."""
    CONFIRMED = enum.auto()
    """In view. Only these score 0.5 or more, and not while they are being missed."""
    OCCLUDED = enum.auto()
    """Behind a confirmed track, where it can wait for ever."""
    LOST = enum.auto()
    """Out of view for another reason. It keeps its id for a while."""


class Waiting(Protocol):
    unseen_us: int
    """Since a track's last hit."""
    unmeasured_us: int
    unmeasured_events: float
    """The time and the events per pixel since the event branch last looked."""


class Target(Protocol):
    """What a detector may know of a track."""

    state: TrackState
    is_overlapped: bool
    """Whether its head touches another's."""

    @property
    def existence(self) -> Waiting: ...

    @property
    def unfollowed_events(self) -> float:
        """Per pixel, since it was last measured or followed."""

    @property
    def is_missing(self) -> bool:
        """Whether it has an id to keep, but no face just now."""

    @property
    def is_contested(self) -> bool:
        """Whether another face may be taking its place."""

    @property
    def box(self) -> Box: ...


class Detection(NamedTuple):
    kind: Kind
    box: Box
    log_odds: float
    """Calibrated: the log of how much likelier it is to be a face than clutter."""
    appearance: np.ndarray | None = None
    """A unit vector, which is more alike for one face than for two."""
    novelty: float = 1.0
    """From 0 to 1: how far what it shows has changed since the frame before."""
    is_proven: bool = False
    """Whether its detector has evidence enough, from later frames or as none will come."""


class Detections(NamedTuple):
    """What one kind of detector found at one time, with no face twice."""

    kind: Kind
    found: Sequence[Detection] = ()
    sought: Sequence[Target] = ()
    """The tracks that were looked for, so that finding nothing counts against them.

    Each KCF follows one track, so their detections are in the order of these.
    """
