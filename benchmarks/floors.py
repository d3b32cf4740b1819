"""The committed accuracy figures, which a benchmark fails on when one of them falls."""

import csv
import os
from pathlib import Path

from benchmarks.common import verdict

TABLE = Path(__file__).with_name("accuracy.csv")
TOLERANCE = 0.01


def hold(data: str, figures: dict[str, float], table: Path = TABLE) -> None:
    """Higher must be better. With EVENTFACE_RECORD=1, these become the committed figures."""
    with table.open(newline="") as file:
        header, *rows = csv.reader(file)
    committed = {(row[0], row[1]): float(row[2]) for row in rows}
    if os.environ.get("EVENTFACE_RECORD") == "1":
        committed |= {(data, name): round(value, 3) for name, value in figures.items()}
        with table.open("w", newline="") as file:
            rows = [[*key, f"{value:.3f}"] for key, value in committed.items()]
            csv.writer(file, lineterminator="\n").writerows([header, *rows])
    for name, value in figures.items():
        floor = committed[data, name] - TOLERANCE
        if value < floor:
            verdict(f"{data}: {name} of {floor:.3f}, from {table.name}", value, False)
