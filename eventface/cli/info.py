"""`eventface info`."""

from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.core.errors import DamagedInputError
from eventface.formats.outputs import print_output


def info(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A recording, or a live source to sample for a second."),
    ],
    size: options.Size = None,
    camera: options.Camera = None,
    columns: options.Columns = None,
    time_unit: options.TimeUnit = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a recording's streams, size, duration, rate, hot pixels and damage."""
    import dataclasses
    import json

    from eventface.events.summary import summarise
    from eventface.sources import is_live, open_source
    from eventface.sources.live.sample import sample

    settings = options.build_settings(
        eventface.Settings, None, size=size, camera=camera, columns=columns, time_unit=time_unit
    )
    summary = summarise(sample(source) if is_live(source) else open_source(source, settings))
    lines = {
        "source": summary.name + " (simulated)" * summary.simulated,
        "streams": ", ".join(summary.streams),
        "size": f"{summary.size[0]}x{summary.size[1]}",
        "first event": "none" if summary.first_us is None else f"{summary.first_us} us",
        "duration": f"{summary.seconds:.3f} s",
        "events": f"{summary.events:,} ({summary.on_share:.0%} ON)",
        "rate": f"{summary.events_per_second:,.0f} events/s",
        "noise": f"{summary.noise_hz_per_pixel:.2f} Hz per pixel",
        "hot pixels": summary.hot_pixels,
        "damage": "; ".join(summary.damage) or "none",
    }
    if as_json:
        print_output(json.dumps(dataclasses.asdict(summary)))
    else:
        print_output("\n".join(f"{name:<12} {value}" for name, value in lines.items()))
    if summary.damage:
        raise DamagedInputError(f"{summary.name}: {lines['damage']}")
