"""Very long recordings, and folders of many. It needs 10 GB free in the temporary folder."""

import os

from benchmarks.common import chosen_parts, cost_of, print_table, run, verdict
from benchmarks.recordings import folder, looped, recording
from eventface.pipeline.harness import at_rate
from eventface.sources import open_source

FILES = 16


def size() -> None:
    dense = at_rate(open_source(recording("one face", seconds=4)), 20_000_000)
    bytes_per_second = looped(dense, "one second", 1).stat().st_size
    rows = []
    for wanted in (1e8, 1e10):
        path = looped(dense, f"{wanted:.0f} bytes", 1.02 * wanted / bytes_per_second)
        rows.append((f"{path.stat().st_size / 1e9:.2f} GB", *cost_of("detect", path)))
        path.unlink()
    print_table("One simulated recording", ("file", "wall s", "CPU s", "peak MB"), rows)
    growth = rows[1][3] / rows[0][3]
    verdict("10 GB in the memory of 100 MB, within 20%", growth, growth <= 1.2)


def jobs() -> None:
    (archive := folder() / "archive").mkdir()
    for number in range(FILES):
        os.link(recording("moving camera", seconds=40), archive / f"{number}.aedat4")
    walls = [
        cost_of("detect", archive, "-o", folder() / f"out{n}", "--jobs", n).wall_s for n in (1, 2)
    ]
    print_table(f"{FILES} simulated recordings of 40 s", ("jobs", "wall s"), enumerate(walls, 1))
    verdict("two jobs 1.7x as fast as one", walls[0] / walls[1], walls[0] >= 1.7 * walls[1])


def main() -> None:
    parts = {"size": size, "jobs": jobs}
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()


if __name__ == "__main__":
    run(main)
