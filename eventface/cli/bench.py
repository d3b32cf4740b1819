"""`eventface bench`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import progress_bar
from eventface.core.errors import UsageError
from eventface.formats.outputs import check_outputs, print_output, whole_file

if TYPE_CHECKING:
    from eventface.pipeline.harness import Timing


def bench(
    source: Annotated[
        Path | None, Argument(metavar="[SOURCE]", help="A recording.  [default: the demo]")
    ] = None,
    output: Annotated[
        list[Path] | None, Option("--output", "-o", help=".json or .png; may be repeated.")
    ] = None,
    duration: Annotated[
        str, Option(metavar="TIME", help="The recording loops for this long.")
    ] = "10s",
    tcp: Annotated[
        bool, Option("--tcp", help="Send it through `serve` and the network reader.")
    ] = False,
    max_rate: Annotated[bool, Option(help="Also find the highest event rate sustained.")] = True,
    window: options.Window = None,
    model: options.Model = None,
    min_face: options.MinFace = None,
    size: options.Size = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure latency and throughput on this machine."""
    import numpy as np

    from eventface.pipeline import harness
    from eventface.sources import is_live, open_source

    settings = options.build_settings(
        eventface.Settings, config, window_us=window, model=model, min_face=min_face, size=size
    )
    path, outputs, duration_us = (
        source or eventface.DEMO_RECORDING,
        output or [],
        options.duration_us(duration),
    )
    if is_live(str(path).replace(":/", "://")) or {out.suffix.lower() for out in outputs} - {
        ".json",
        ".png",
    }:
        raise UsageError("bench paces a recording, and writes .json or .png")
    check_outputs(outputs, [path], overwrite=overwrite)
    recording = open_source(path, settings)
    with progress_bar() as progress:
        progress(f"Playing for {duration}", 0, 0)
        if tcp:
            timing = harness.time_over_tcp(path, settings, duration_us, frames=recording.has_frames)
        else:
            timing = harness.time_stream(recording, settings, duration_us)
        memory_mb = harness.peak_memory_mb()
        rate = harness.highest_rate(recording, settings, progress) if max_rate else None

    rows = {
        name: dict(
            zip(
                ("p50", "p99", "max"),
                (np.quantile(seconds, (0.5, 0.99, 1)) * 1e3).round(3),
                strict=True,
            )
        )
        for name, seconds in ({"latency": timing.latencies_s} | timing.stages_s).items()
    }
    facts = {
        "source": path.name,
        "data": "simulated" if recording.simulated else "of unknown origin",
        "transport": "loopback TCP" if tcp else "in process",
        "windows": len(timing.latencies_s),
        "cpu_percent_of_a_core": round(100 * timing.cpu_share, 1),
        "peak_memory_mb": memory_mb and round(memory_mb),
        "skipped_scans": timing.statistics.skipped_scans,
        "dropped_events": timing.statistics.dropped_events,
        "highest_events_per_second": rate,
    }
    print_output(f"{'ms':<10}{'p50':>9}{'p99':>9}{'max':>9}")
    for name, row in rows.items():
        print_output(
            f"{'' if name == 'latency' else '  '}{name}".ljust(10)
            + "".join(f"{v:9.2f}" for v in row.values())
        )
    print_output()
    for name, value in facts.items():
        if value is not None:
            print_output(
                f"{name.replace('_', ' '):<27}{f'{value:,}' if isinstance(value, int) else value}"
            )
    for out in outputs:
        with whole_file(out) as partial:
            if partial.suffix == ".json":
                partial.write_text(json.dumps(facts | {"milliseconds": rows}, indent=1))
            else:
                _plot(timing, f"data {facts['data']}, {facts['transport']}", partial)


def _plot(timing: Timing, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 4), 110, layout="constrained")
    over_time, spread = figure.subplots(1, 2, width_ratios=(3, 1), sharey=True)
    stages_ms = [seconds * 1e3 for seconds in timing.stages_s.values()]
    over_time.stackplot(
        range(len(timing.latencies_s)), stages_ms, labels=list(timing.stages_s), step="mid"
    )
    over_time.set(xlabel="Window", ylabel="Latency, ms", title=f"Latency by stage: {title}")
    over_time.legend(loc="upper right", ncols=4)
    spread.hist(timing.latencies_s * 1e3, 40, orientation="horizontal", color="grey")
    spread.set(xlabel="Windows")
    figure.savefig(path)
