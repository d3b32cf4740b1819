"""`eventface detect FOLDER`."""

from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import typer

from eventface.cli.console import EXIT_DAMAGED, EXIT_FAILED, plural, progress_bar, say
from eventface.core.errors import EventfaceError, UsageError
from eventface.core.settings import Settings
from eventface.pipeline import batch
from eventface.pipeline.jobs import plan_jobs
from eventface.sinks import needs_pictures

# More skipped files than this, of one kind in one folder, are named by a pattern.
MOST_NAMED = 20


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
    jobs, skipped = plan_jobs(folder, outputs[0], suffix, settings, overwrite=overwrite)
    _name_skipped(skipped)
    if not jobs:
        raise EventfaceError(f"{folder}: no recording here")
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


def _name_skipped(skipped: dict[Path, str]) -> None:
    kinds = defaultdict(list)
    for path, reason in skipped.items():
        kinds[path.with_name(f"*{path.suffix}"), reason].append(path)
    for (pattern, reason), paths in kinds.items():
        for name in paths if len(paths) <= MOST_NAMED else [f"{len(paths):,} of {pattern}"]:
            say(f"skipped: {name}: {reason}")
