"""`eventface detect FOLDER`."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import typer

from eventface import batch
from eventface.cli.console import EXIT_DAMAGED, EXIT_FAILED, plural, progress_bar, say
from eventface.errors import UsageError
from eventface.settings import Settings
from eventface.sinks import needs_pictures


def run_folder(
    folder: Path,
    outputs: list[Path],
    extension: str,
    settings: Settings,
    processes: int,
    scheduler: str | None,
    *,
    overwrite: bool,
    quiet: bool,
) -> None:
    if len(outputs) != 1 or outputs[0].is_file():
        raise UsageError(f"{folder}: a folder needs one -o, naming the folder for its results")
    suffix = f".{extension.lower().lstrip('.')}"
    needs_pictures(Path(f"--format {suffix}"))
    jobs = batch.plan_jobs(folder, outputs[0], suffix, settings, overwrite=overwrite)
    outcomes = (
        batch.run_on_cluster(jobs, scheduler) if scheduler else batch.run_locally(jobs, processes)
    )
    counts: Counter[str] = Counter()
    with progress_bar(hidden=quiet) as progress, closing(outcomes):  # type: ignore[type-var]
        for outcome in outcomes:
            counts[outcome.status] += 1
            progress("Recordings", counts.total(), len(jobs))
            if outcome.message:
                say(f"{outcome.status}: {outcome.message}")
    if not quiet:
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        say(f"{plural(len(jobs), 'recording')}: {tally}. Results are in {outputs[0]}")
    if counts["failed"] or counts["damaged"]:
        raise typer.Exit(EXIT_DAMAGED if counts["failed"] < len(jobs) else EXIT_FAILED)
