"""`eventface detect` and `eventface demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.outputs import check_outputs


def detect(
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A recording, camera, camera:SERIAL or tcp://HOST:PORT."),
    ],
    output: Annotated[
        list[Path] | None,
        Option("--output", "-o", help=".csv, .jsonl or .mp4; may be repeated.  [default: stdout]"),
    ] = None,
    window: options.Window = None,
    model: options.Model = None,
    min_score: options.MinScore = None,
    min_face: options.MinFace = None,
    size: options.Size = None,
    camera: options.Camera = None,
    columns: options.Columns = None,
    time_unit: options.TimeUnit = None,
    flip: Annotated[str | None, Option(help="Mirror the picture: horizontal or vertical.")] = None,
    rotate: Annotated[int | None, Option(help="Turn it clockwise: 90, 180 or 270.")] = None,
    start: Annotated[str | None, Option(metavar="TIME", help="Skip this much, as in 1.5s.")] = None,
    end: Annotated[
        str | None, Option(metavar="TIME", help="Stop this long after the start of the source.")
    ] = None,
    show: Annotated[bool, Option("--show", help="Serve a live view on loopback.")] = False,
    port: Annotated[
        int, Option(min=0, max=65535, help="For --show.  [default: any]", show_default=False)
    ] = 0,
    realtime: Annotated[bool, Option("--realtime", help="Pace a file as a camera would.")] = False,
    reconnect: Annotated[
        bool, Option("--reconnect", help="Wait for a lost camera or server.")
    ] = False,
    record: Annotated[
        Path | None, Option(metavar="FILE", help="Save a live stream as .aedat4.")
    ] = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Find and track faces in a recording."""
    from eventface.cli.run import run_detection
    from eventface.sinks import needs_pictures

    settings = options.build_settings(
        eventface.Settings,
        config,
        window_us=window,
        model=model,
        min_score=min_score,
        min_face=min_face,
        size=size,
        camera=camera,
        columns=columns,
        time_unit=time_unit,
        flip=flip,
        rotate=rotate,
        start_us=start,
        end_us=end,
    )
    outputs = output or []
    pictures = any([show, *map(needs_pictures, outputs)])
    detection = eventface.detect(
        source,
        settings,
        pictures=pictures,
        realtime=realtime,
        reconnect=reconnect,
        record=record,
        overwrite=overwrite,
    )
    check_outputs(outputs, [Path(source)], overwrite=overwrite)
    run_detection(detection, outputs, port if show else None, quiet=quiet)


def demo(
    output: Annotated[Path, Option("--output", "-o")] = Path("eventface-demo.mp4"),
    overwrite: options.Overwrite = False,
) -> None:
    """Track the face in the bundled, simulated recording, and write a video."""
    detect(str(eventface.DEMO_RECORDING), [output], overwrite=overwrite)
