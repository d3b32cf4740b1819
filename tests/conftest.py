import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import eventface
from eventface.events.arrays import join
from eventface.sources import open_source

SHARED = Path(__file__).parents[2] / "shared"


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
