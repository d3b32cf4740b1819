"""`eventface label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import eventface
from eventface.cli import options
from eventface.cli.console import plural, progress_bar, say


def label(
    recording: Annotated[Path, Argument(metavar="RECORDING", help="With events and frames.")],
    backbone: options.Backbone = None,
    min_face: options.MinFace = None,
    camera: options.Camera = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Label a recording's events by the faces in its frames, for `train` and `evaluate`."""
    settings = options.build_settings(
        eventface.Settings, config, backbone=backbone, min_face=min_face, camera=camera
    )
    with progress_bar(hidden=quiet) as progress:
        frames = eventface.label(recording, settings, overwrite=overwrite, progress=progress)
    if not quiet:
        say(
            f"Wrote {recording.stem}.labels.csv: {plural(frames, 'frame')}, model-labelled. "
            f"Review them in {recording.stem}.labels.png"
        )
