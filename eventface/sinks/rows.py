"""Results as lines of text. Each window's lines are written whole, so a killed run is readable."""

from typing import BinaryIO

from eventface.core.results import Face, Result
from eventface.formats.outputs import print_output


class _LineSink:
    header = ""

    def __init__(self, file: BinaryIO, *_: object) -> None:
        self._file = file
        self._emit(self.header)

    def write(self, result: Result) -> None:
        if result.faces:
            self._emit("".join(self.line(result, face) for face in result.faces))

    def close(self) -> None:
        self._file.close()

    def line(self, result: Result, face: Face) -> str:
        raise NotImplementedError

    def _emit(self, text: str) -> None:
        self._file.write(text.encode())
        self._file.flush()


class CsvSink(_LineSink):
    header = "t_us,branch,track_id,x,y,w,h,score\n"

    def line(self, result: Result, face: Face) -> str:
        box = f"{face.x},{face.y},{face.w},{face.h}"
        return f"{result.t_us},{result.branch},{face.track_id},{box},{face.score}\n"


class JsonLinesSink(_LineSink):
    """The CSV's rows as objects."""

    def line(self, result: Result, face: Face) -> str:
        return (
            f'{{"t_us": {result.t_us}, "branch": "{result.branch}", "track_id": {face.track_id}, '
            f'"x": {face.x}, "y": {face.y}, "w": {face.w}, "h": {face.h}, "score": {face.score}}}\n'
        )


class PrintingSink(JsonLinesSink):
    """To standard output."""

    def __init__(self) -> None:
        pass

    def close(self) -> None:
        """Standard output stays open."""

    def _emit(self, text: str) -> None:
        print_output(text, end="")


class MotSink(_LineSink):
    """MOTChallenge text, in which frames and pixels count from 1. Each result is a frame."""

    _frame = 0

    def write(self, result: Result) -> None:
        self._frame += 1
        super().write(result)

    def line(self, result: Result, face: Face) -> str:
        box = f"{face.x + 1:.1f},{face.y + 1:.1f},{face.w},{face.h}"
        return f"{self._frame},{face.track_id},{box},{face.score},-1,-1,-1\n"
