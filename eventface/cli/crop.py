"""`eventface crop`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.formats.outputs import check_outputs


def crop(
    video: Annotated[
        Path, Argument(metavar="VIDEO", help="A video, a folder of pictures or an .aedat4.")
    ],
    output: options.Outputs = None,
    crops: Annotated[
        Path | None, Option(metavar="DIR", help="Write a clip for each track here.")
    ] = None,
    crop_size: Annotated[int, Option(min=16, max=2048, help="The side of a crop in pixels.")] = 160,
    images: Annotated[
        bool, Option("--images", help="Write crops as PNG series, not clips.")
    ] = False,
    backbone: options.Backbone = None,
    response_map: Annotated[
        str | None, Option(help="original, max or avg.  [default: original]")
    ] = None,
    min_score: options.MinScore = None,
    min_face: options.MinFace = None,
    camera: options.Camera = None,
    flip: options.Flip = None,
    rotate: options.Rotate = None,
    start: options.Start = None,
    end: options.End = None,
    delay: options.Delay = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Find steady face boxes in a video, and cut the faces out."""
    from eventface.cli.run import run_detection
    from eventface.sinks import needs_pictures
    from eventface.sinks.crop_folder import CropFolder
    from eventface.sinks.crops import CropSink
    from eventface.sources.footage import pictures_in

    settings = options.build_settings(
        eventface.Settings,
        config,
        backbone=backbone,
        response_map=response_map,
        min_score=min_score,
        min_face=min_face,
        camera=camera,
        flip=flip,
        rotate=rotate,
        start_us=start,
        end_us=end,
        delay_us=delay,
    )
    outputs = output or []
    run = eventface.crop(video, settings, pictures=any([crops, *map(needs_pictures, outputs)]))
    check_outputs(outputs, [video], overwrite=overwrite)
    run.open()
    extra = []
    if crops:
        inputs = pictures_in(video) if video.is_dir() else [video]
        folder = CropFolder(crops, [*inputs, *outputs], overwrite=overwrite)
        extra.append(CropSink(folder, crop_size, images))
    run_detection(run, outputs, extra=extra, quiet=quiet)
