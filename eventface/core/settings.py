"""Settings, shared by the command line, TOML files and Python."""

import math
import re
import tomllib
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eventface.core.errors import EventfaceError

_MICROSECONDS = {"us": 1, "ms": 1_000, "s": 1_000_000, "min": 60_000_000}
SMALL_FACE_AREA = 40**2 / (346 * 260)
"""As a share of the picture's. Up to this, a newcomer meets the whole birth threshold."""


def parse_duration_us(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(-?(?:\d+\.?\d*|\.\d+))\s*(us|ms|s|min)\s*", value)
    if match is None:
        raise ValueError(f"{value!r} needs a number and a unit (us, ms, s or min), such as 20ms")
    return round(Decimal(match[1]) * _MICROSECONDS[match[2]])


def parse_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+)\s*[xX]\s*(\d+)\s*", value)
    if match is None:
        raise ValueError(f"{value!r} is not WIDTHxHEIGHT, such as 346x260")
    return int(match[1]), int(match[2])


Microseconds = Annotated[int, BeforeValidator(parse_duration_us)]
SensorSize = Annotated[tuple[int, int], BeforeValidator(parse_size)]


def explain(error: ValidationError, rename: Callable[[str], str] = str) -> str:
    """Pydantic's report as one line."""
    problems = (
        (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()
    )
    return "; ".join(
        f"{rename(name)}: {message}" if name else message for name, message in problems
    )


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """`help` shows a class's docstring, but not those of its fields."""
        fields = [
            f"\n    {n}: {f.description}" for n, f in cls.model_fields.items() if f.description
        ]
        if cls.__doc__ and fields:
            cls.__doc__ += "\n\nAttributes:" + "".join(fields)

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        """Read the fields from a TOML file, as `--config` does."""
        try:
            return cls.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise EventfaceError(f"{path}: {error.strerror}") from error
        except ValidationError as error:
            raise EventfaceError(f"{path}: {explain(error)}") from error
        except ValueError as error:
            raise EventfaceError(f"{path}: not UTF-8 TOML: {error}") from error


class TrackerSettings(Frozen):
    """How detections become tracks. Log-odds are calibrated, so the defaults suit any model."""

    birth_threshold: float = Field(default=3.6, ge=-20, le=20)
    """Log-odds above which a detection speaks for a new track. Higher: fewer false, but later."""
    keep_threshold: float = Field(default=0.5, ge=-20, le=20)
    """The same for a confirmed track. Higher: it ends sooner, on a half-hidden face too."""
    confirming_evidence: float = Field(default=3.6, gt=0, le=100)
    """Summed log-odds, beyond the threshold, that confirm. Higher: tracks start and end later."""
    fresh_events: float = Field(default=0.015, gt=0)
    """Events per pixel that make a detection 63% new. Higher: slow faces are confirmed later."""
    fresh_us: Microseconds = Field(default=30_000, ge=1)
    """The time that it takes too, however many events come. Higher: clutter is confirmed less."""
    leaving_events: float = Field(default=0.25, gt=0)
    """Events per pixel without which no face can leave. Higher: faint faces are held for longer."""
    lost_us: Microseconds = Field(default=5_000_000, ge=100_000, le=3_600_000_000)
    """How long a lost face keeps its id. Higher: a stranger in its place is likelier to get it."""
    recent_us: Microseconds = Field(default=500_000, ge=1_000, le=1_000_000)
    """How far back speed, looks and a newcomer's evidence count. Higher: steadier, but older."""
    acceleration_noise: float = Field(default=8.0, gt=0, le=1000)
    """Change of speed within 1 s, in face heights a second. Higher: boxes lag less, jitter more."""
    size_noise: float = Field(default=0.05, gt=0, le=100)
    """Change of size within 1 s, in face heights. Higher: sizes lag less, and jitter more."""
    event_noise: float = Field(default=0.025, gt=0, le=10)
    """Error of a box from events or the KCF, in face heights. Higher: it moves a track less."""
    frame_noise: float = Field(default=0.04, gt=0, le=10)
    """Error of a box from a frame, in face heights. Higher: it moves a track less."""
    kcf_drift: float = Field(default=0.25, ge=0, le=100)
    """The KCF's drift within 1 s, in face heights. Higher: detections overrule it sooner."""
    association_radius: float = Field(default=0.11, gt=0, le=10)
    """How far off a track's own detection may be, in face heights. Higher: neighbours swap more."""
    same_appearance: float = Field(default=0.4, ge=-1, le=1)
    """The cosine above which a face looks like itself. Higher: more get a new id at the sides."""
    appearance_weight: float = Field(default=12.0, ge=0, le=1000)
    """Log-odds for each unit of that cosine. Higher: looks outweigh position and score."""

    @property
    def middle_threshold(self) -> float:
        return (self.birth_threshold + self.keep_threshold) / 2

    def birth_threshold_for(self, face_height: float, size: tuple[int, int]) -> float:
        """A picture has fewer places for a large face, and so less clutter that looks like one."""
        area = face_height**2 / (size[0] * size[1])
        relief = math.log(max(area / SMALL_FACE_AREA, 1))
        return max(self.birth_threshold - relief, min(self.middle_threshold, self.birth_threshold))


class Settings(Frozen):
    """How to detect. Durations are microseconds, or text with a unit such as "20ms"."""

    window_us: Microseconds = Field(default=20_000, ge=100, le=1_000_000)
    """The length of a window, in microseconds."""
    model: Path | None = None
    """A file from `train` for the event branch, or None for the shipped model."""
    min_score: float = Field(default=0.5, ge=0, le=1)
    """The lowest score that is reported, from 0 to 1. Under 0.5, unconfirmed tracks are too."""
    min_face: int = Field(default=30, ge=16)
    """The smallest face height that is searched for, in pixels."""
    size: SensorSize | None = None
    """The sensor's width and height in pixels, for files that state none."""
    camera: str | None = None
    """Which camera to read, in a file with several."""
    columns: str | None = None
    """The order of a table's columns, such as "t,x,y,p"."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of a table's times."""
    flip: Literal["horizontal", "vertical"] | None = None
    """How to mirror the picture."""
    rotate: Literal[0, 90, 180, 270] = 0
    """Degrees by which to turn it clockwise, after that."""
    start_us: Microseconds = Field(default=0, ge=0)
    """Microseconds to skip, from the first event or frame."""
    end_us: Microseconds | None = None
    """Microseconds after which to stop, from the same."""
    branch: Literal["events", "frames", "both"] = "both"
    """Whether to find faces in the events, in the frames or in both."""
    backbone: Literal["default", "vgg16"] | Path = Field(
        default="default", union_mode="left_to_right"
    )
    """The frame branch's network: a name, or a file of weights."""
    response_map: Literal["original", "max", "avg"] = "original"
    """How the channels of a response map are joined."""
    video: Path | None = None
    """An outside video of the same view, to use as the frames."""
    video_offset_us: Microseconds = 0
    """Microseconds from the first event to that video's start."""
    delay_us: Microseconds = Field(default=0, ge=0, le=10_000_000)
    """Microseconds to hold results back. A track confirmed meanwhile shows from its start."""
    tracker: TrackerSettings = TrackerSettings()
    """How detections become tracks."""

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.end_us is not None and self.end_us <= self.start_us:
            raise ValueError("the end must come after the start")
        return self


class SensorSettings(Frozen):
    """The simulated camera. The defaults are those of a DAVIS346 in room light."""

    size: SensorSize = (346, 260)
    """Width and height in pixels."""
    threshold: float = Field(default=0.25, ge=0.02, le=2)
    """The rise in log brightness that makes an ON event."""
    off_ratio: float = Field(default=1.0, ge=0.2, le=5)
    """The OFF threshold over the ON threshold."""
    mismatch: float = Field(default=0.12, ge=0, le=0.5)
    """How much thresholds differ between pixels, as a share of them."""
    bandwidth_hz: float = Field(default=200.0, gt=0)
    """The photoreceptor's cut-off in bright light, in hertz."""
    refractory_us: Microseconds = Field(default=300, ge=1)
    """Microseconds for which a pixel is blind after an event."""
    leak_hz: float = Field(default=0.1, ge=0, le=100)
    """ON events a second that each pixel leaks."""
    shot_noise_hz: float = Field(default=0.1, ge=0, le=100)
    """Random events a second in each pixel."""
    hot_pixel_share: float = Field(default=2e-4, ge=0, le=0.05)
    """The share of pixels that fire all the time."""
    flicker: float = Field(default=0.0, ge=0, lt=1)
    """The depth of lamp flicker, as a share of the brightness."""
    flicker_hz: float = Field(default=100.0, gt=0, le=1000)
    """Its frequency in hertz."""
    seed: int = Field(default=0, ge=0)
    """Of the random numbers."""


class TrainingSettings(Frozen):
    """How to train. Scenes and steps that are left out grow with the amount of data."""

    seed: int = Field(default=0, ge=0)
    """Of the random numbers."""
    preset: Literal["default", "paper", "frames", "calibration"] = "default"
    """The event model, the classifier of Ramesh and Yang, a backbone, or only a calibration."""
    start_from: Literal["default"] | Path | None = Field(default=None, union_mode="left_to_right")
    """A model to go on from, or None to start from nothing."""
    validation: float = Field(default=0.1, ge=0, lt=1)
    """The share of files that is held out, for calibration and evaluation."""
    scenes: int | None = Field(default=None, ge=1)
    """How many scenes to simulate."""
    steps: int | None = Field(default=None, ge=1)
    """How many steps of the optimiser to take."""
    batch: int | None = Field(default=None, ge=8, le=16_384)
    """The patches in a step, or None for 256, and 64 when going on from a model."""
    teacher: bool = False
    """Whether a large network learns alongside and teaches the others. It wants a GPU."""
    filters: int | None = Field(default=None, ge=1, le=500)
    """How many rounds of boosting."""
    scene_folder: Path | None = None
    """Where staged scenes are kept for later runs, or None for `eventface-scenes` by the output."""
