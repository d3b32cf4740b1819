"""Events as lines of text."""

import io
import itertools
import re
import statistics
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import NotEventsError
from eventface.core.events import Events, Size
from eventface.formats.columns import ROLES, find_layout, role_of
from eventface.formats.file import EVENTS_PER_PACKET
from eventface.formats.table import TableFile

_LONGEST_LINE, _MOST_LINES_ABOVE = 4096, 200
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
# Spreadsheets write errors such as #N/A and #VALUE!, which are none.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")
_ROUNDED_BY_SPREADSHEET = re.compile(r"\d[.,]\d{1,5}E\+\d\d")


def _lines(file: BinaryIO) -> Iterator[str]:
    # Bytes that are not UTF-8 can stand only in titles or in lines that are damaged anyway.
    text = io.TextIOWrapper(file, "utf-8-sig", "replace")
    try:
        yield from iter(lambda: text.readline(_LONGEST_LINE), "")
    finally:
        if not file.closed:
            text.detach()


def _split(line: str, separator: str | None) -> list[str]:
    cells = [cell.strip().strip('"') for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


class TextFile(TableFile):
    def read_header(self, file: BinaryIO) -> Size | None:
        """Titles and comments may stand above the names, and RPG's files begin with the size."""
        lines = list(itertools.islice(_lines(file), _MOST_LINES_ABOVE + EVENTS_PER_PACKET))
        file.seek(0)
        for self._skipped, line in enumerate(lines[:_MOST_LINES_ABOVE]):
            self._separator = next((mark for mark in "\t;|," if line.count(mark) >= 3), None)
            if self._separator == "," and len(line.split()) >= 4 and ", " not in line:
                self._separator = None  # The commas are decimal ones.
            cells = _split(line, self._separator)
            # A first event with one bad cell is damage, and must not pass for a title.
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if numbers >= max(len(ROLES) - 1, len(cells) / 2 + 0.5):
                break
        else:
            if any("\0" in line for line in lines[:1]):
                raise ValueError("not UTF-8 text; if it is UTF-16, save it as CSV UTF-8")
            raise NotEventsError("no line holds the four numbers of an event (t, x, y and p)")
        if _ROUNDED_BY_SPREADSHEET.search(line):
            raise ValueError(f"line {self._skipped + 1}: a spreadsheet has rounded the times")
        body = lines[self._skipped :]
        self._width = statistics.mode(
            len(_split(line, self._separator)) for line in body[:9] if line.strip()
        )
        if self._width < len(ROLES):
            raise NotEventsError(f"line {self._skipped + 1}: an event needs t, x, y and p")
        above = [line.lstrip("#% ") for line in lines[: self._skipped]]
        headers = [_split(line, self._separator) for line in above]
        headers += [line.replace(",", " ").split() for line in above]
        names = next((h for h in headers if len(h) == self._width and any(map(role_of, h))), None)
        self._used = list(range(self._width))
        if names and not self.settings.columns and set(ROLES) <= set(map(role_of, names)):
            self._used = [index for index, name in enumerate(names) if role_of(name)]
            names = [names[index] for index in self._used]
        sample = self._parse(body, self._skipped, DamageLog())
        self.layout = find_layout(names, list(sample), self.settings)
        size = re.fullmatch(r"(\d+)[\s,;x]+(\d+)[\s,;]*", lines[0])
        return (int(size[1]), int(size[2])) if size else None

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        lines = itertools.islice(_lines(file), self._skipped, None)
        for before in itertools.count(self._skipped, EVENTS_PER_PACKET):
            if not (batch := list(itertools.islice(lines, EVENTS_PER_PACKET))):
                return
            yield self.layout.events(list(self._parse(batch, before, damage)))

    def _parse(self, lines: list[str], before: int, damage: DamageLog) -> np.ndarray:
        """[column, row]. Doubles hold Unix time in microseconds exactly."""
        try:
            if lines[0].strip():
                table = np.loadtxt(lines, delimiter=self._separator, ndmin=2, comments=None)
                if table.shape[1] == self._width and np.isfinite(table).all():
                    return table.T[self._used]
        except ValueError:
            pass
        rows = []
        for number, line in enumerate(lines, before + 1):
            cells = _split(line, self._separator)
            fits = self._used[-1] < len(cells) <= self._width
            if fits and all(_NUMBER.fullmatch(cells[index]) for index in self._used):
                rows.append([_value(cells[index]) for index in self._used])
            elif cells and not _COMMENT.match(cells[0]):
                damage.add(f"line {number} is not an event")
        return np.reshape(rows, (-1, len(self._used))).T


def _value(cell: str) -> float:
    return float({"true": "1", "false": "0"}.get(cell.lower(), cell.replace(",", ".")))
