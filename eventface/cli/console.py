"""Progress and messages, all on standard error."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from eventface.core.errors import DamagedInputError, EventfaceError, UsageError
from eventface.core.progress import Progress, silent

EXIT_FAILED, EXIT_USAGE, EXIT_DAMAGED, EXIT_INTERRUPTED = 1, 2, 3, 130


def say(message: str) -> None:
    print(message, file=sys.stderr)


def flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try once more on leaving, and print a second message.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise EventfaceError(f"standard output: {error.strerror}") from error


def report_failure(error: EventfaceError) -> int:
    """Say it in one line, and return the exit code."""
    say(f"eventface: {error}")
    return {UsageError: EXIT_USAGE, DamagedInputError: EXIT_DAMAGED}.get(type(error), EXIT_FAILED)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(*, hidden: bool = False, log_stages: bool = False) -> Iterator[Progress]:
    """A bar on a terminal. Elsewhere nothing or, with `log_stages`, a line at each tenth."""
    if hidden or not sys.stderr.isatty():
        yield _log_tenths if log_stages and not hidden else silent
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            if stage != bar.tasks[0].description:
                bar.reset(task, description=stage)
            bar.update(task, completed=done, total=total or None)

        yield show


def _log_tenths(stage: str, done: int, total: int) -> None:
    if total and 10 * done // total > 10 * (done - 1) // total:
        say(f"{stage}: {done} of {total}")
