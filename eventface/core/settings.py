"""Settings, shared by the command line, TOML files and Python."""

import re
import tomllib
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from eventface.core.errors import EventfaceError

_MICROSECONDS = {"us": 1, "ms": 1_000, "s": 1_000_000, "min": 60_000_000}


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
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise EventfaceError(f"{path}: {error.strerror}") from error
        except ValidationError as error:
            raise EventfaceError(f"{path}: {explain(error)}") from error
        except ValueError as error:
            raise EventfaceError(f"{path}: not UTF-8 TOML: {error}") from error


class Settings(Frozen):
    """How to detect. Durations are microseconds, or text with a unit such as "20ms"."""

    window_us: Microseconds = Field(default=20_000, ge=100, le=1_000_000)
    model: Path | None = None
    min_score: float = Field(default=0.5, ge=0, le=1)
    min_face: int = Field(default=30, ge=16)
    size: SensorSize | None = None
    camera: str | None = None
    columns: str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    flip: Literal["horizontal", "vertical"] | None = None
    rotate: Literal[0, 90, 180, 270] = 0
    start_us: Microseconds = Field(default=0, ge=0)
    end_us: Microseconds | None = None
    branch: Literal["events", "frames", "both"] = "both"
    backbone: Literal["default", "vgg16"] | Path = Field(
        default="default", union_mode="left_to_right"
    )
    response_map: Literal["original", "max", "avg"] = "original"
    video: Path | None = None
    video_offset_us: Microseconds = 0

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.end_us is not None and self.end_us <= self.start_us:
            raise ValueError("the end must come after the start")
        return self


class SensorSettings(Frozen):
    """The simulated camera. The defaults are those of a DAVIS346 in room light."""

    size: SensorSize = (346, 260)
    threshold: float = Field(default=0.25, ge=0.02, le=2)
    off_ratio: float = Field(default=1.0, ge=0.5, le=2)
    mismatch: float = Field(default=0.12, ge=0, le=0.5)
    bandwidth_hz: float = Field(default=200.0, gt=0)
    refractory_us: Microseconds = Field(default=300, ge=1)
    leak_hz: float = Field(default=0.1, ge=0, le=100)
    shot_noise_hz: float = Field(default=0.1, ge=0, le=100)
    hot_pixel_share: float = Field(default=2e-4, ge=0, le=0.05)
    flicker: float = Field(default=0.0, ge=0, lt=1)
    flicker_hz: float = Field(default=100.0, gt=0, le=1000)
    seed: int = Field(default=0, ge=0)


class TrainingSettings(Frozen):
    """Scenes and steps that are left out grow with the amount of data."""

    seed: int = Field(default=0, ge=0)
    preset: Literal["default", "paper", "frames"] = "default"
    start_from: Literal["default"] | Path | None = Field(default=None, union_mode="left_to_right")
    validation: float = Field(default=0.1, ge=0, lt=1)
    scenes: int | None = Field(default=None, ge=1)
    steps: int | None = Field(default=None, ge=1)
    filters: int | None = Field(default=None, ge=1, le=500)
