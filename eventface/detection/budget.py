"""Rationing work by the stream's own clock, so that a replay stays deterministic."""


class Budget:
    """A token bucket. After a quiet spell, a new face gets a thorough search; a scene that stays
    busy gets only the steady allowance."""

    def __init__(self, capacity: float) -> None:
        self._capacity = self.balance = capacity

    def earn(self, amount: float) -> None:
        self.balance = min(self.balance + amount, self._capacity)

    def spend(self, amount: float) -> None:
        self.balance -= amount
