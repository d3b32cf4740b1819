"""The `eventface` command. Commands import what they need when they run, so help is quick."""

import os
import signal
import sys
from typing import Annotated

import typer

from eventface.cli import bench, crop, detect, evaluate, info, label, serve, simulate, train
from eventface.cli.console import flush_output, report_failure
from eventface.core.errors import EventfaceError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    detect.demo,
    detect.detect,
    crop.crop,
    info.info,
    simulate.simulate,
    label.label,
    train.train,
    evaluate.evaluate,
    serve.serve,
    bench.bench,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"eventface {version('eventface')}")
        raise typer.Exit


@app.callback()
def _top_level(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find and track faces in event-camera streams."""


def main() -> None:
    # Importing numpy starts a spinning thread for each core, and nothing here gains from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        try:
            app(prog_name="eventface")
        finally:
            flush_output()
    except EventfaceError as error:
        sys.exit(report_failure(error))
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        sys.exit(report_failure(EventfaceError(cause)))
