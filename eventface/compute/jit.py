"""How the package compiles a function."""

import atexit
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from eventface.compute.source_stamp import source_stamp

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL. Sums may be reordered."""
    return _cached(function, _OPTIONS)


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that other kernels call, and whose arithmetic therefore stays as written.

    Each caller optimises a copy of its own. A run that compiles and a run from the cache use
    different copies, and their rows would differ if the copies rounded differently.

    Pass it a constant as `int(CONSTANT)`, or it is compiled once more for that value.
    """
    return _cached(function, _OPTIONS | {"fastmath": False})


def _cached[Function: Callable[..., Any]](function: Function, options: dict[str, Any]) -> Function:
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's home can be written to.
        numba.config.CACHE_DIR = tempfile.mkdtemp(prefix="eventface-")
        atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
        compiled = numba.njit(cache=True, **options)(function)
    if not numba.config.DISABLE_JIT:  # numba has no public way to say what makes a cache stale.
        compiled._cache._cache_file._source_stamp = source_stamp(
            Path(function.__code__.co_filename)
        )
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For a helper in an inner loop, where a call would count references to its arrays."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if not getattr(self, "said", False):
            self.said = True
            print("Compiling for this machine; later runs start at once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """Nothing to add."""


def announce_compiling() -> None:
    """Say once, on standard error, when a kernel is not in the cache."""
    event.register("numba:compile", _CompileNotice())
