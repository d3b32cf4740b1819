"""`eventface detect` and `eventface demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.core.errors import UsageError
from eventface.formats.outputs import check_outputs


def detect(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A recording, a folder, camera, camera:SERIAL or tcp://HOST:PORT.",
        ),
    ],
    output: options.Outputs = None,
    window: options.Window = None,
    model: options.Model = None,
    min_score: options.MinScore = None,
    min_face: options.MinFace = None,
    size: options.Size = None,
    camera: options.Camera = None,
    columns: options.Columns = None,
    time_unit: options.TimeUnit = None,
    flip: options.Flip = None,
    rotate: options.Rotate = None,
    start: options.Start = None,
    end: options.End = None,
    delay: options.Delay = None,
    branch: Annotated[str | None, Option(help="events, frames or both.  [default: both]")] = None,
    backbone: options.Backbone = None,
    video: Annotated[
        Path | None, Option(metavar="FILE", help="An outside video of the same view.")
    ] = None,
    video_offset: Annotated[
        str | None, Option(metavar="TIME", help="How long after the first event it starts.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, help="For a folder: processes to use.")] = 1,
    extension: Annotated[
        str, Option("--format", help="For a folder: the results' extension.")
    ] = "csv",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="For a folder: a Dask scheduler.")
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
    """Find and track faces in a recording, a folder of them, or a live stream."""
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
        delay_us=delay,
        branch=branch,
        backbone=backbone,
        video=video,
        video_offset_us=video_offset,
    )
    outputs = output or []
    if source != "camera" and Path(source).is_dir():
        from eventface.cli.folder import run_folder

        if show or realtime or reconnect or record or settings.video:
            raise UsageError(
                "--show, --realtime, --reconnect, --record and --video take one source"
            )
        return run_folder(
            Path(source),
            outputs,
            extension,
            settings,
            jobs,
            scheduler,
            overwrite=overwrite,
            quiet=quiet,
        )
    if scheduler or extension != "csv":
        raise UsageError(
            "--scheduler and --format are for a folder; for a file, -o picks the format"
        )
    from eventface.cli.run import run_detection
    from eventface.sinks import needs_pictures

    pictures = any([show, *map(needs_pictures, outputs)])
    run = eventface.detect(
        source,
        settings,
        pictures=pictures,
        realtime=realtime,
        reconnect=reconnect,
        record=record,
        overwrite=overwrite,
    )
    check_outputs(
        outputs,
        [Path(source), *filter(None, (settings.video, settings.model, config))],
        overwrite=overwrite,
    )
    run_detection(run, outputs, show_port=port if show else None, quiet=quiet)


def demo(
    output: Annotated[Path, Option("--output", "-o")] = Path("eventface-demo.mp4"),
    overwrite: options.Overwrite = False,
) -> None:
    """Track the face in the bundled, simulated recording, and write a video."""
    detect(str(eventface.DEMO_RECORDING), [output], overwrite=overwrite)
