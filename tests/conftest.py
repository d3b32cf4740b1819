import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eventface
from eventface.core.events import join, select
from eventface.pipeline import live
from eventface.sources import open_source
from eventface.sources.live import backlog

SHARED = Path(__file__).parents[2] / "shared"
# Each core has a test to run, and PyTorch's threads would spin while they wait for one.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("the shared data folder is not beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def demo_events():
    packets = open_source(eventface.DEMO_RECORDING).packets()
    return join(packets)


@pytest.fixture(scope="session")
def demo_results():
    return list(eventface.detect(eventface.DEMO_RECORDING))


@pytest.fixture(scope="session")
def thin_events(demo_events):
    """A third of the demo's first 0.4 s, in which the face is still found."""
    return select(select(demo_events, demo_events.t_us < 400_000), slice(None, None, 3))


@pytest.fixture
def patient(monkeypatch):
    """A busy test machine must not count as overload or silence where rows are compared."""
    for module, name in ((live, "GRACE_S"), (live, "BEHIND_S"), (backlog, "OLDEST_S")):
        monkeypatch.setattr(module, name, 30.0)


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a folder of its own."""

    def run(*arguments, expect=0, **more):
        command = [sys.executable, "-m", "eventface", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=240, **more
        )
        assert "Traceback" not in done.stderr
        assert done.returncode == expect, done.stderr
        return done

    return run
