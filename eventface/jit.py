"""The one way in which the package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    compiler = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(Function, compiler(function))
