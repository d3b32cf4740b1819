"""dv-processing, imported when first needed: it is large, and replay does without it."""

from typing import Any

from eventface.errors import EventfaceError


def import_dv() -> Any:
    try:
        import dv_processing
    except ImportError as error:
        hint = "on Debian and Ubuntu it needs `apt install libatomic1`"
        raise EventfaceError(f"dv-processing does not load ({error}); {hint}") from error
    return dv_processing
