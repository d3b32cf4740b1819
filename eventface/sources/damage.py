"""Keeping count of what a reader had to leave out."""

import re

from eventface.errors import DamagedInputError

_MOST_LISTED = 3


class DamageLog:
    def __init__(self, name: str) -> None:
        self._name = name
        self._listed: list[str] = []
        self._count = 0

    def add(self, loss: str) -> None:
        if loss in self._listed:  # Both branches may meet the same damage.
            return
        self._count += 1
        if len(self._listed) < _MOST_LISTED:
            self._listed.append(loss)

    def absorb(self, error: Exception) -> None:
        for loss in str(error).removeprefix(f"{self._name}: ").split("; "):
            if unlisted := re.fullmatch(r"and (\d+) more", loss):
                self._count += int(unlisted[1])
            else:
                self.add(loss)

    def losses(self) -> list[str]:
        unlisted = self._count - len(self._listed)
        return self._listed + [f"and {unlisted} more"] * (unlisted > 0)

    def raise_if_any(self) -> None:
        if self._count:
            raise DamagedInputError(f"{self._name}: {'; '.join(self.losses())}")
