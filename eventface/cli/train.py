"""`eventface train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import progress_bar, say
from eventface.cli.evaluate import print_figures
from eventface.formats.outputs import print_output


def train(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Labelled files, or folders.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The .npz to write.")],
    start_from: Annotated[
        str | None, Option(metavar="MODEL", help="Go on from this model, or from `default`.")
    ] = None,
    preset: Annotated[
        str | None, Option(help="default; paper; frames for a backbone; calibration.")
    ] = None,
    validation: Annotated[
        float | None, Option(help="Share of files held out.  [default: 0.1]")
    ] = None,
    scenes: Annotated[
        int | None, Option(help="Scenes to simulate.  [default: by the data]")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Steps of joint fitting.  [default: by the data]")
    ] = None,
    batch: Annotated[
        int | None, Option(help="Patches in a step.  [default: 256, or 64 from a model]")
    ] = None,
    teacher: Annotated[
        bool | None, Option("--teacher", help="Distil from a large network. It wants a GPU.")
    ] = None,
    scene_folder: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep scenes here.  [default: eventface-scenes beside MODEL]"),
    ] = None,
    filters: Annotated[
        int | None, Option(help="Rounds of boosting.  [default: 32; paper: 50]")
    ] = None,
    seed: Annotated[int | None, Option(help="[default: 0]")] = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Train a model on labelled recordings, videos and photos."""
    settings = options.build_settings(
        eventface.TrainingSettings,
        config,
        start_from=start_from,
        preset=preset,
        validation=validation,
        scenes=scenes,
        steps=steps,
        batch=batch,
        teacher=teacher,
        scene_folder=scene_folder,
        filters=filters,
        seed=seed,
    )
    with progress_bar(hidden=quiet, log_stages=True) as progress:
        validated = eventface.train(data, output, settings, overwrite=overwrite, progress=progress)
    if not quiet:
        say(
            f"Wrote {output}. "
            + ("On the files held out:" if validated else "No file was held out.")
        )
    if validated:
        print_figures(validated)
    if validated and validated.before:
        print_output(
            f"It is {'better' if validated.is_better else 'no better'} on these files than the "
            "model that it started from. Measure on other scenes too before you use it."
        )
