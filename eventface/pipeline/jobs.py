"""What a folder run has to do: a result for each recording, and a receipt that vouches for it."""

import glob
import hashlib
import json
import os
from collections import Counter, deque
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from eventface.core.bundled import DEFAULT_BACKBONE, DEFAULT_MODEL
from eventface.core.errors import EventfaceError
from eventface.core.settings import Settings
from eventface.formats.outputs import check_outputs, naming, whole_file
from eventface.sources.discovery import walk_files, why_no_recording

Status = Literal["done", "done before", "damaged", "failed"]


@dataclass(frozen=True)
class Job:
    recording: Path
    output: Path
    settings: Settings
    overwrite: bool
    weights: list[str]
    """The digests of the model and the backbones."""
    refusal: str
    """Why the output must not be replaced even with `overwrite`, if it must not."""


@dataclass(frozen=True)
class Outcome:
    recording: Path
    status: Status
    message: str = ""


class Plan(NamedTuple):
    jobs: list[Job]
    """The largest recordings come first, to share out evenly."""
    skipped: dict[Path, str]
    """Every other file but earlier results, with the reason."""


def receipt_of(output: Path) -> Path:
    """Says what the output came from, so that a rerun can trust it."""
    return output.with_name(f".{output.name}.receipt")


def plan_jobs(folder: Path, out: Path, suffix: str, settings: Settings, *, overwrite: bool) -> Plan:
    """Results mirror the folder's tree."""
    folder, out = folder.resolve(), out.resolve()
    reasons = {
        path: why_no_recording(path, settings)
        for path in walk_files(folder)
        if not _exists(receipt_of(path))
    }
    recordings = [path for path, reason in reasons.items() if reason is None]
    stems = Counter(path.with_suffix("") for path in recordings)
    places = {path.resolve() for path in recordings}
    data_folders = {path.parent.resolve() for path in recordings}
    ending = "_bbox.npy" if suffix == ".npy" else suffix
    weights, jobs = _digests(settings), []
    for path in sorted(recordings, key=lambda path: -(_exists(path) and path.stat().st_size)):
        is_unique = stems[path.with_suffix("")] == 1 and (out != folder or path.suffix != suffix)
        name = (path.stem if is_unique else path.name) + ending
        output = out / path.relative_to(folder).with_name(name)
        refusal = _refusal(output, places, data_folders) if _exists(output) else ""
        jobs.append(Job(path, output, settings, overwrite, weights, refusal))
    return Plan(jobs, {path: reason for path, reason in reasons.items() if reason})


def _exists(path: Path) -> bool:
    """False too where that cannot be known. Opening the file will name the cause."""
    return os.path.exists(path)  # noqa: PTH110


def _digests(settings: Settings) -> list[str]:
    weights = [settings.model or DEFAULT_MODEL, DEFAULT_BACKBONE]
    digests = []
    for path in [*weights, settings.backbone] if isinstance(settings.backbone, Path) else weights:
        with naming(path), path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def _refusal(output: Path, recordings: set[Path], data_folders: set[Path]) -> str:
    """A folder run picks its outputs' names itself, so the user has not named these as spare."""
    from eventface.formats.labels import holds_labels, holds_results

    if output.resolve() in recordings:
        return "is a recording"
    if holds_labels(output):
        return "holds labels"
    is_ours = _exists(receipt_of(output)) or holds_results(output)
    return (
        "is no result of eventface"
        if output.parent.resolve() in data_folders and not is_ours
        else ""
    )


def run_job(job: Job) -> Outcome:
    try:
        with naming(job.recording):
            stat = job.recording.stat()
        if job.refusal:
            raise EventfaceError(
                f"{job.output}: exists already and {job.refusal}; give -o another folder"
            )
        origin = [stat.st_size, stat.st_mtime_ns, job.settings.model_dump(mode="json")]
        with naming(job.output):
            job.output.parent.mkdir(parents=True, exist_ok=True)
            if not job.overwrite and (earlier := _earlier_outcome(job, origin)):
                return earlier
            check_outputs([job.output], [job.recording], overwrite=job.overwrite)
            _remove_partial_results(job.output)
        with whole_file(job.output) as partial:
            damage = _detect_into(job, partial)
            job.output.unlink(missing_ok=True)  # The new receipt must never vouch for it.
            with whole_file(receipt_of(job.output)) as receipt:
                receipt.write_text(
                    json.dumps({"origin": origin, "weights": job.weights, "damage": damage})
                )
        return Outcome(job.recording, "damaged" if damage else "done", damage)
    except EventfaceError as error:
        return Outcome(job.recording, "failed", str(error))
    except Exception as error:
        return Outcome(job.recording, "failed", f"{job.recording}: {error!r}")


def _earlier_outcome(job: Job, origin: list) -> Outcome | None:
    if not (job.output.exists() and receipt_of(job.output).exists()):
        return None
    receipt = json.loads(receipt_of(job.output).read_text())
    *stat, settings = receipt["origin"]
    # Settings that were added since then count as their defaults.
    earlier = [*stat, Settings.model_validate(settings).model_dump(mode="json")]
    if (earlier, receipt.get("weights")) != (origin, job.weights):
        raise EventfaceError(
            f"{job.output}: exists already, from another input, model or settings; "
            "add --overwrite to replace it"
        )
    damage = receipt["damage"]
    return Outcome(job.recording, "damaged" if damage else "done before", damage)


def _remove_partial_results(output: Path) -> None:
    for abandoned in output.parent.glob(f".{glob.escape(output.stem)}.[0-9]*.partial*"):
        if abandoned.name.rsplit(".", 3)[0] == f".{output.stem}":
            abandoned.unlink(missing_ok=True)


def _detect_into(job: Job, path: Path) -> str:
    from eventface.pipeline.run import detect
    from eventface.sinks import FileSink, needs_pictures, storing

    run = detect(job.recording, job.settings, pictures=needs_pictures(path)).open()
    with storing(FileSink(path, run.info)) as sink:
        deque(run.write_to([sink]), maxlen=0)
    return str(run.source.damage) if run.source.damage else ""
