"""The folder that crops go into, which may hold the user's own files too."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from eventface.core.errors import EventfaceError
from eventface.formats.outputs import naming

RECEIPT = ".eventface-crops"
"""Lists the files that were written here. No other is ever removed."""
_CROP_NAME = re.compile(r"track_\d{4,}((_\d+)?\.mp4|/-?\d{11,}\.png)")


class CropFolder:
    def __init__(self, path: Path, spared: Iterable[Path], *, overwrite: bool) -> None:
        """`spared` are the inputs and other outputs. Nothing changes before `clear` is called."""
        self.path, self._receipt = path, path / RECEIPT
        with naming(path):
            path.mkdir(parents=True, exist_ok=True)
            found = [*path.glob("track_*"), *path.glob("track_*/*")]
            crops = [file for file in found if self._is_named_as_crop(file)]
            places = {file.resolve() for file in crops}
            for file in spared:
                if file.resolve() in places or self._is_named_as_crop(file):
                    raise EventfaceError(f"{file}: a crop in {path} could take its place")
            if crops and not overwrite:
                raise EventfaceError(
                    f"{path}: holds crops already; add --overwrite to replace them"
                )
            self._receipt.open("a").close()  # An unwritable folder should fail now.

    def clear(self) -> None:
        listed = self._receipt.read_text(errors="replace").splitlines()
        earlier = [self.path / name for name in listed if _CROP_NAME.fullmatch(name)]
        for file in earlier:
            file.unlink(missing_ok=True)
        for folder in {file.parent for file in earlier} - {self.path}:
            with contextlib.suppress(OSError):  # It stays if anything else lies in it.
                folder.rmdir()
        self._receipt.write_text("")

    def create(self, name: str) -> BinaryIO:
        file = self.path / name
        with self._receipt.open("a") as receipt:
            print(name, file=receipt)
        file.parent.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)  # Writing through a link would harm the file behind it.
        return file.open("wb")

    def _is_named_as_crop(self, file: Path) -> bool:
        names = {file.parent: file.name, file.parent.parent: f"{file.parent.name}/{file.name}"}
        return any(
            _CROP_NAME.fullmatch(name) and parent.resolve() == self.path.resolve()
            for parent, name in names.items()
        )
