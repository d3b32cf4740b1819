"""What sources and detection give back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from eventface.core.events import Events

Branch = Literal["events", "frames"]
CONFIRMED_SCORE = 0.5


@dataclass(frozen=True, slots=True, order=True)
class Face:
    """One tracked face at one time. Its box runs from forehead to chin.

    Attributes:
        track_id: Counts from 1, and is the same in both branches.
        x: The box's left edge, in pixels from the left.
        y: Its top edge, in pixels from the top.
        w: Its width in pixels.
        h: Its height in pixels.
        score: From 0 to 1. A confirmed track scores 0.5 or more.
    """

    track_id: int
    x: float
    y: float
    w: float
    h: float
    score: float

    @property
    def box(self) -> np.ndarray:
        """The array (x, y, w, h), in pixels."""
        return np.array([self.x, self.y, self.w, self.h])


class Timing(NamedTuple):
    """What an event window's stages took, by the wall clock.

    Attributes:
        last_event_us: The time of the latest event so far, on the source's clock.
        surface_s: Seconds spent counting the packet that closed the window, and on the surface.
        follow_s: Seconds spent on known faces.
        scan_s: Seconds spent looking for new ones.
    """

    last_event_us: int | None = None
    surface_s: float = 0.0
    follow_s: float = 0.0
    scan_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Result:
    """The faces in one window or frame.

    Attributes:
        t_us: The window's end or the frame's time, in microseconds on the source's own clock.
        faces: In the order of their ids.
        branch: "events" for a window, and "frames" for a frame.
        picture: With `pictures=True`: the frame, or the surface in grey up to 50 times a second.
        events: With `events=True`: a window's events as the columns t_us, x, y and on.
        timing: What each stage took.
    """

    t_us: int
    faces: tuple[Face, ...]
    branch: Branch = "events"
    picture: np.ndarray | None = field(default=None, compare=False, repr=False)
    events: Events | None = field(default=None, compare=False, repr=False)
    timing: Timing = field(default=Timing(), compare=False, repr=False)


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
    """Running totals of a run. Only a live source ever skips or drops anything.

    Attributes:
        events: How many have been taken in.
        skipped_scans: Windows in which tracks were followed, but new faces not sought.
        dropped_events: Events that detection had no time for.
        dropped_frames: Frames likewise.
        late_events: Events that came after their window had closed, and joined the open one.
        reconnections: How often the source was lost and sought again.
        latency_s: Seconds from the end of the newest live window to its result.
    """

    events: int = 0
    skipped_scans: int = 0
    dropped_events: int = 0
    dropped_frames: int = 0
    late_events: int = 0
    reconnections: int = 0
    latency_s: float | None = None
