"""`eventface evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import plural, progress_bar, say
from eventface.core.errors import DamagedInputError
from eventface.formats.outputs import check_outputs, naming, print_output

if TYPE_CHECKING:
    from eventface.evaluation.evaluate import Evaluation


def evaluate(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Labelled files, or folders.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="For the JSON, plot and mistakes.")
    ] = Path("eventface-evaluation"),
    branch: Annotated[str | None, Option(help="events or frames.  [default: events]")] = None,
    model: options.Model = None,
    backbone: options.Backbone = None,
    window: options.Window = None,
    min_score: options.MinScore = None,
    min_face: options.MinFace = None,
    size: options.Size = None,
    camera: options.Camera = None,
    config: options.Config = None,
    sensor: Annotated[
        Path | None, Option(metavar="TOML", help="The simulated camera for videos and photos.")
    ] = None,
    origin: Annotated[
        str | None, Option(help="real or simulated, for recordings that do not say.")
    ] = None,
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
) -> None:
    """Score a model on labelled recordings, videos and photos."""
    from eventface.evaluation.report import FILES, write_report

    settings = options.build_settings(
        eventface.Settings,
        config,
        branch=branch,
        model=model,
        backbone=backbone,
        window_us=window,
        min_score=min_score,
        min_face=min_face,
        size=size,
        camera=camera,
    )
    simulated = options.build_settings(eventface.SensorSettings, sensor)
    with naming(output):
        exists = output.exists()
    if exists:
        check_outputs([output / name for name in FILES], data, overwrite=overwrite)
    with progress_bar(hidden=quiet, log_stages=True) as progress:
        evaluation = eventface.evaluate(
            data, settings, simulated, origin=cast(Any, origin), progress=progress
        )
    print_figures(evaluation)
    with naming(output):
        output.mkdir(parents=True, exist_ok=True)
    write_report(evaluation, output)
    if not quiet:
        say(f"Wrote {', '.join(FILES)} in {output}")
    if evaluation.damage:
        raise DamagedInputError("; ".join(evaluation.damage))


def print_figures(evaluation: Evaluation) -> None:
    def shown(value: float | None, digits: int = 3) -> str:
        return "-" if value is None else f"{value:.{digits}f}"

    def compared(name: str) -> str:
        before = (
            f"  (before: {shown(getattr(evaluation.before, name))})" if evaluation.before else ""
        )
        return shown(getattr(figures, name)) + before

    figures = evaluation.figures
    lines = {
        "data": f"{plural(figures.recordings, 'file')}, {evaluation.data}",
        "faces": f"{figures.faces:,}",
        "AP50": compared("ap50"),
        "AP50:95": compared("ap50_95"),
        "precision": compared("precision"),
        "recall": compared("recall"),
        "HOTA": shown(figures.hota),
        "IDF1": shown(figures.idf1),
        "id switches": figures.id_switches,
        "first detection": f"{shown(figures.median_first_detection_ms, 0)} ms (median)",
        "false tracks": f"{shown(figures.false_tracks_per_minute, 2)} a minute "
        f"({figures.false_tracks} in {figures.face_free_seconds:.0f} s without faces)",
    }
    for split, parts in figures.splits.items():
        for name, part in parts.items():
            if part.faces:
                scores = f"AP50 {shown(part.ap50)}  recall {shown(part.recall)}"
                lines[f"{split}: {name}"] = f"{scores}  ({plural(part.faces, 'face')})"
    print_output("\n".join(f"{name:<20} {value}" for name, value in lines.items()))
