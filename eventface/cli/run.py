"""One source, from opening its outputs to the closing summary."""

import dataclasses
import os
import sys
import threading
import time
import webbrowser
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import typer

from eventface.cli.console import EXIT_INTERRUPTED, plural, progress_bar, say
from eventface.cli.signals import stopping_by
from eventface.compute.jit import announce_compiling
from eventface.core.results import Result
from eventface.pipeline.run import Run
from eventface.sinks import FileSink, Sink, StoringSink, keeps_one_branch, preload, storing
from eventface.sinks.rows import PrintingSink
from eventface.sources import is_live

PROGRESS_EVERY = 16


@dataclass
class Tally:
    results: Counter[str] = field(default_factory=Counter)
    with_faces: Counter[str] = field(default_factory=Counter)
    track_ids: set[int] = field(default_factory=set)

    def add(self, result: Result) -> None:
        self.results[result.branch] += 1
        self.with_faces[result.branch] += bool(result.faces)
        self.track_ids.update(face.track_id for face in result.faces)


def run_detection(
    run: Run,
    outputs: list[Path],
    *,
    show_port: int | None = None,
    extra: Sequence[StoringSink] = (),
    quiet: bool,
) -> None:
    tally = Tally()
    if not quiet:
        announce_compiling()
    with ExitStack() as stack:
        stack.callback(run.close)
        sinks: list[Sink] = [stack.enter_context(storing(sink)) for sink in extra]
        sinks += _open_sinks(stack, run, outputs, show_port)
        results: Iterable[Result] = run.write_to(sinks)
        if show_port is not None and not run.live:
            results = _at_recorded_speed(results)
        rows_on_screen = not outputs and sys.stdout.isatty()
        progress = stack.enter_context(progress_bar(hidden=quiet or rows_on_screen))
        signals = stack.enter_context(stopping_by(run.close))
        began = time.perf_counter()
        for result in results:
            tally.add(result)
            if signals and not run.live:
                break
            if tally.results[result.branch] % PROGRESS_EVERY == 1:
                fraction = run.source.fraction_read()
                progress("Detecting", int(1000 * (fraction or 0)), 0 if fraction is None else 1000)
    if not quiet:
        _summarise(run, tally, time.perf_counter() - began, outputs)
    _report_losses(run)
    if signals and not run.live:  # Stopping is how a live run ends, but a file is unfinished.
        raise typer.Exit(EXIT_INTERRUPTED)
    run.source.damage.raise_if_any()


def _open_sinks(
    stack: ExitStack, run: Run, outputs: list[Path], show_port: int | None
) -> list[Sink]:
    # Libraries load before the source opens, or a live stream would start with a backlog.
    for path in outputs:
        preload(path)
    sinks: list[Sink] = []
    if show_port is not None:
        from eventface.sinks.viewer import Viewer
    info = run.open().info
    if show_port is not None:
        viewer = stack.enter_context(closing(Viewer(run, show_port)))
        sinks.append(viewer)
        say(f"Watch at {viewer.url}")
        # With no display, the "browser" would be a text one that takes over the terminal.
        if sys.stderr.isatty() and (
            sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        ):
            threading.Thread(target=webbrowser.open, args=(viewer.url,), daemon=True).start()
    # On a terminal, rows would scroll the viewer's address out of sight.
    is_watching = show_port is not None and sys.stdout.isatty()
    if not (outputs or is_watching):
        sinks.append(PrintingSink())
    return sinks + [stack.enter_context(storing(FileSink(path, info))) for path in outputs]


def _at_recorded_speed(results: Iterable[Result]) -> Iterator[Result]:
    due, last_us = time.monotonic(), None
    for result in results:
        step_s = min(max((result.t_us - (last_us or result.t_us)) / 1e6, 0), 0.5)
        due, last_us = max(due, time.monotonic() - 0.1) + step_s, result.t_us
        time.sleep(max(due - time.monotonic(), 0))
        yield result


def _summarise(run: Run, tally: Tally, elapsed: float, outputs: list[Path]) -> None:
    source, branches = run.source, run.branches
    name = source.name if is_live(source.name) else Path(source.name).name
    about = f"{name}{' (simulated)' * source.simulated}: {source.size[0]}x{source.size[1]}"
    if "events" in branches:
        seconds = tally.results["events"] * run.settings.window_us / 1e6
        about += f", {seconds:.2f} s, {plural(run.statistics.events, 'event')}"
    say(about)
    units = {"events": "window", "frames": "frame"}
    shares = (f"{tally.with_faces[b]:,} of {plural(tally.results[b], units[b])}" for b in branches)
    tracks = plural(len(tally.track_ids), "track")
    say(f"{tracks}; a face in {' and '.join(shares)}; took {elapsed:.2f} s")
    if outputs:
        only = " (the event branch only)" * (len(branches) > 1)
        say(f"Wrote {', '.join(f'{path}{only * keeps_one_branch(path)}' for path in outputs)}")


def _report_losses(run: Run) -> None:
    """Said even with --quiet."""
    if not run.live:
        return
    counts = dataclasses.asdict(run.statistics)
    del counts["events"], counts["latency_s"]
    losses = [f"{name.replace('_', ' ')}: {count:,}" for name, count in counts.items() if count]
    if losses := losses + run.faults():
        say("; ".join(losses))
