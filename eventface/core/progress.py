"""How long jobs report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how much of it is done, and its total."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
