"""`eventface simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import plural, progress_bar, say


def simulate(
    source: Annotated[Path, Argument(metavar="VIDEO_OR_PHOTO")],
    output: Annotated[Path, Option("--output", "-o", help="The .aedat4 file to write.")],
    size: Annotated[str | None, Option(metavar="WxH", help="[default: 346x260]")] = None,
    threshold: Annotated[float | None, Option(help="Contrast per event.  [default: 0.25]")] = None,
    shot_noise_hz: Annotated[float | None, Option(help="Noise per pixel.  [default: 0.1]")] = None,
    flicker: Annotated[float | None, Option(help="Depth of 100 Hz lamp flicker, 0 to 1.")] = None,
    duration: Annotated[str, Option(metavar="TIME", help="How long a photo sways.")] = "3s",
    frames: Annotated[bool, Option(help="Store grey frames beside the events.")] = True,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Turn a video or photo into a DAVIS-like recording, with its labels."""
    sensor = options.build_settings(
        eventface.SensorSettings,
        config,
        size=size,
        threshold=threshold,
        shot_noise_hz=shot_noise_hz,
        flicker=flicker,
        seed=seed,
    )
    with progress_bar(hidden=quiet) as progress:
        events = eventface.simulate(
            source,
            output,
            sensor,
            photo_us=options.duration_us(duration),
            frames=frames,
            overwrite=overwrite,
            progress=lambda t_us: progress(f"Simulated {t_us / 1e6:.0f} s", 0, 0),
        )
    if not quiet:
        say(f"Wrote {output}: {plural(events, 'simulated event')}")
