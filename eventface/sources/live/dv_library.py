"""dv-processing, imported when first needed: it is large, and replay does without it."""

import re
from typing import Any

from eventface.core.errors import EventfaceError


def import_dv() -> Any:
    try:
        import dv_processing
    except ImportError as error:
        hint = "on Debian and Ubuntu it needs `apt install libatomic1`"
        raise EventfaceError(f"dv-processing does not load ({error}); {hint}") from error
    return dv_processing


def cause_of(error: Exception) -> str:
    """The library's messages hold a place in its source, then the cause, then a stack trace."""
    lines = str(error).partition("\nStacktrace:")[0].splitlines()
    said = " ".join(line for line in lines if not re.match(r".*\.[ch]pp\(\d+\): ", line))
    return re.sub(r"^RuntimeError: | \[system:.*", "", said) or type(error).__name__
