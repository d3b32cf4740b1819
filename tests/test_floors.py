"""The benchmarks fail when a committed accuracy figure falls."""

import pytest

from benchmarks.common import run
from benchmarks.floors import hold


def test_a_figure_may_fall_by_a_hundredth_and_no_more(tmp_path, monkeypatch):
    table = tmp_path / "accuracy.csv"
    table.write_text("data,figure,value\n")
    monkeypatch.setenv("EVENTFACE_RECORD", "1")
    hold("real, 5 ms", {"AP50": 0.9, "recall": 0.8}, table)
    monkeypatch.delenv("EVENTFACE_RECORD")
    run(lambda: hold("real, 5 ms", {"AP50": 0.891, "recall": 1}, table))
    with pytest.raises(SystemExit, match=r"real, 5 ms: recall of 0\.790"):
        run(lambda: hold("real, 5 ms", {"AP50": 0.9, "recall": 0.789}, table))
