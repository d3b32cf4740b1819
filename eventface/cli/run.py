"""One source, from opening its outputs to the closing summary."""

import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from eventface.cli.console import plural, progress_bar, say
from eventface.errors import DamagedInputError
from eventface.outputs import check_outputs
from eventface.pipeline import Detection, detect
from eventface.results import Result
from eventface.settings import Settings
from eventface.sinks import FileSink, Sink, needs_pictures


@dataclass
class Tally:
    windows: int = 0
    windows_with_faces: int = 0
    track_ids: set[int] = field(default_factory=set)

    def add(self, result: Result) -> None:
        self.windows += 1
        self.windows_with_faces += bool(result.faces)
        self.track_ids.update(face.track_id for face in result.faces)


def run_detection(
    source: str, outputs: list[Path], settings: Settings, *, overwrite: bool, quiet: bool
) -> None:
    pictures = any(list(map(needs_pictures, outputs)))
    detection = detect(source, settings, pictures=pictures)
    check_outputs(outputs, [Path(source)], overwrite=overwrite)
    size, caption = detection.detector.surface.size, "simulated" * detection.source.simulated
    tally, began, damage = Tally(), time.perf_counter(), None
    paths: list[Path | None] = [*outputs] or [None]
    with ExitStack() as stack:
        sinks: list[Sink] = [
            stack.enter_context(closing(FileSink(path, size, caption))) for path in paths
        ]
        rows_on_screen = not outputs and sys.stdout.isatty()
        progress = stack.enter_context(progress_bar(hidden=quiet or rows_on_screen))
        try:
            for result in detection:
                for sink in sinks:
                    sink.write(result)
                tally.add(result)
                progress("Detecting", int(1000 * (detection.source.fraction_read() or 0)), 1000)
        except DamagedInputError as error:
            damage = error
    if not quiet:
        _summarise(detection, tally, time.perf_counter() - began, outputs)
    if damage:
        raise damage


def _summarise(detection: Detection, tally: Tally, elapsed: float, outputs: list[Path]) -> None:
    source = detection.source
    seconds = tally.windows * detection.detector.settings.window_us / 1e6
    say(
        f"{Path(source.name).name}{' (simulated)' * source.simulated}: "
        f"{source.size[0]}x{source.size[1]}, {seconds:.2f} s, "
        f"{plural(detection.events_read, 'event')}"
    )
    say(
        f"{plural(len(tally.track_ids), 'track')}; a face in {tally.windows_with_faces:,} of "
        f"{plural(tally.windows, 'window')}; took {elapsed:.2f} s"
    )
    if outputs:
        say(f"Wrote {', '.join(map(str, outputs))}")
