"""Options that several commands share, and how they become settings."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from eventface.core.errors import UsageError

if TYPE_CHECKING:
    from eventface.core.settings import Frozen


Config = Annotated[Path | None, Option(metavar="TOML", help="Settings file; options win over it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="No progress and no summary.")]
Window = Annotated[str | None, Option(metavar="TIME", help="Length of a window.  [default: 20ms]")]
Model = Annotated[Path | None, Option(metavar="FILE", help="A model from `eventface train`.")]
MinScore = Annotated[float | None, Option(help="Lowest score reported, 0 to 1.  [default: 0.5]")]
MinFace = Annotated[int | None, Option(help="Smallest face height in pixels.  [default: 30]")]
Size = Annotated[str | None, Option(metavar="WxH", help="Sensor size, for files that state none.")]
Camera = Annotated[str | None, Option(metavar="NAME", help="Which camera, in a file with several.")]
Columns = Annotated[str | None, Option(metavar="t,x,y,p", help="Order of a table's columns.")]
TimeUnit = Annotated[
    str | None, Option(metavar="UNIT", help="Of a table's times: s, ms, us or ns.")
]
Outputs = Annotated[
    list[Path] | None,
    Option(
        "--output",
        "-o",
        help=".csv .jsonl .txt .npy .json .mp4 or .gif; may be repeated.  [default: stdout]",
    ),
]
Flip = Annotated[str | None, Option(help="Mirror the picture: horizontal or vertical.")]
Rotate = Annotated[int | None, Option(help="Turn it clockwise: 90, 180 or 270.")]
Start = Annotated[str | None, Option(metavar="TIME", help="Skip this much, as in 1.5s.")]
End = Annotated[str | None, Option(metavar="TIME", help="Stop this far into the source.")]
Delay = Annotated[
    str | None,
    Option(metavar="TIME", help="Hold results back, and report tracks that much earlier."),
]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="default, vgg16, or a file of weights.")
]


def build_settings[Kind: Frozen](kind: type[Kind], config: Path | None, **options: Any) -> Kind:
    """`options` are named as the settings' fields, and None where the user gave none."""
    from pydantic import ValidationError

    from eventface.core.settings import explain

    values = {} if config is None else kind.from_toml(config).model_dump(exclude_unset=True)
    try:
        return kind(**values | {name: v for name, v in options.items() if v is not None})
    except ValidationError as error:
        raise UsageError(explain(error, _option_name)) from error


def duration_us(text: str) -> int:
    from eventface.core.settings import parse_duration_us

    try:
        return max(parse_duration_us(text), 1)
    except ValueError as error:
        raise UsageError(f"--duration: {error}") from error


def _option_name(field: str) -> str:
    return "--" + field.removesuffix("_us").replace("_", "-")
