"""What a compiled kernel depends on.

numba watches only a kernel's own file, though it compiles in the kernels and constants of others.
A stale kernel is worse than slow here, as its vector loads are not checked.
"""

import functools
import hashlib
import re
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (eventface[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def source_stamp(path: Path) -> str:
    """A digest of this file, and of all of the package that it imports, however indirectly."""
    digests, waiting = {}, [path]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imported = _read(file)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    source, modules = path.read_bytes(), []
    for package, names in _IMPORT.findall(source):
        folder = _ROOT.joinpath(*package.decode().split("."))
        modules.append(folder)
        if folder.is_dir():
            modules += [folder / name for name in re.findall(r"\w+", names.decode())]
    files = (file for m in modules for file in (m.with_suffix(".py"), m / "__init__.py"))
    return hashlib.sha256(source).digest(), [file for file in files if file.is_file()]
