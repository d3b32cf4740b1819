"""What was lost from a source, kept beside it however its reading ends."""

from eventface.core.errors import DamagedInputError

_MOST_KEPT, _MOST_LISTED = 1000, 3


class DamageLog:
    """One record for each loss. Several passes and threads may meet the same one."""

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._losses: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._losses)

    def add(self, *losses: str) -> None:
        if len(self._losses) < _MOST_KEPT:
            self._losses.update(dict.fromkeys(losses))

    @property
    def losses(self) -> list[str]:
        return list(self._losses)

    def summary(self) -> list[str]:
        """The first few losses, and how many more there are."""
        losses = self.losses
        unlisted = len(losses) - _MOST_LISTED
        rest = f"and {unlisted}{' or' if len(losses) >= _MOST_KEPT else ''} more"
        return [*losses[:_MOST_LISTED], rest] if unlisted > 0 else losses

    def __str__(self) -> str:
        return f"{self._name}: {'; '.join(self.summary())}"

    def raise_if_any(self) -> None:
        if self:
            raise DamagedInputError(str(self))
