"""What an interrupted training needs to go on."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eventface.formats.outputs import whole_file


@dataclass(frozen=True)
class SavedState:
    path: Path
    run: str
    """A digest of the data and settings. The state of another run is not taken up."""

    def load(self) -> dict[str, Any] | None:
        if not self.path.is_file():
            return None
        import torch

        try:
            state = torch.load(self.path, "cpu", weights_only=True)
        except OSError, RuntimeError, EOFError, pickle.UnpicklingError:
            return None
        return state if isinstance(state, dict) and state.get("run") == self.run else None

    def save(self, state: dict[str, Any]) -> None:
        import torch

        with whole_file(self.path) as unfinished, unfinished.open("wb") as file:
            torch.save(state | {"run": self.run}, file)
