"""The package as users get it: built from what git would commit, and run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from eventface import DEMO_RECORDING

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (("init",), ("add", "."), (*identity, "commit", "-m", "Test")):
        run("git", *step, cwd=copy)
    pip = (sys.executable, "-m", "pip")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{copy.as_uri()}")
    run(*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("eventface-*.whl"))

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = run(sys.executable, "-c", "import eventface; print(eventface.__file__)", **outside)
    assert where.stdout.startswith(str(site))
    assert "1 track;" in run(site / "bin" / "eventface", "demo", **outside).stderr
    assert (tmp_path / "eventface-demo.mp4").stat().st_size > 10_000


@pytest.mark.skipif(sys.platform != "linux", reason="uses /proc as a place that cannot be written")
def test_kernels_compile_where_nothing_can_be_written_and_give_the_rows_of_cached_ones(tmp_path):
    """Even root cannot make a cache folder where a file has its name."""
    shutil.copytree(
        ROOT / "eventface", tmp_path / "eventface", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    environment = os.environ | {
        "HOME": "/proc/none",
        "XDG_CACHE_HOME": "/proc/none",
        "NUMBA_CACHE_DIR": "",
    }
    command = (sys.executable, "-m", "eventface", "detect", DEMO_RECORDING)
    done = run(*command, cwd=tmp_path, env=environment)
    run(*command)  # Fills the cache, if no test has yet.
    assert done.stdout == run(*command).stdout
    assert "Compiling" in done.stderr
    assert "1 track;" in done.stderr
