"""The `read` tool."""

import mimetypes
import shlex
from typing import Annotated

from msgspec import Meta, Struct

from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool, ToolError
from runner.agent.tools.images import MAX_SOURCE_BYTES, image_type, shown_image
from runner.config.redaction import RedactingStream
from runner.config.settings import PositiveCount
from runner.text import count, head_of

MAX_LINES = 2_000
MAX_BYTES = 50 * 1024
_FIRST_FETCH_BYTES = 1 << 20


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8_000]  # git's rule


class _Window:
    """Counts the lines of a stream, and keeps the bytes that start at one of them."""

    def __init__(self, first_line: int, max_bytes: int) -> None:
        self.data = b""
        self._skip = first_line - 1
        self._max_bytes = max_bytes
        self._newlines = 0
        self._open_line = False

    def write(self, chunk: bytes) -> None:
        skip = max(0, self._skip - self._newlines)
        self._newlines += chunk.count(b"\n")
        self._open_line = not chunk.endswith(b"\n")
        if self._newlines >= self._skip and len(self.data) < self._max_bytes:
            self.data += chunk.split(b"\n", skip)[-1][: self._max_bytes - len(self.data)]

    @property
    def total_lines(self) -> int:
        return self._newlines + self._open_line


class _Arguments(Struct):
    path: str
    offset: Annotated[int, Meta(ge=0)] | None = None
    limit: PositiveCount | None = None


def _read(context: Context, arguments: _Arguments) -> Output:
    path, first = arguments.path, arguments.offset or 1
    file = files.fetch(context, path, _FIRST_FETCH_BYTES)
    if not file.data:
        return Output(f"[{path} is empty]")
    if image_type(file.data):
        if file.size > len(file.data):
            file = files.fetch(context, file.path, MAX_SOURCE_BYTES)
        return shown_image(context, path, file)
    if is_binary(file.data):
        kind = mimetypes.guess_type(path)[0] or "unknown type"
        return Output(f"[{path} is binary: {kind}, {count(file.size, 'byte')}. Use bash for it.]")

    max_bytes = min(MAX_BYTES, context.max_bytes)
    window = _Window(first, max_bytes + 1_000)
    redacting = RedactingStream(context.protected, window.write)
    if len(file.data) < _FIRST_FETCH_BYTES:
        redacting.write(file.data)
    else:
        files.stream(context, file.path, redacting.write)
    redacting.close()
    if first > window.total_lines:
        raise ToolError(
            f"offset {first} is past the end: {path} has {count(window.total_lines, 'line')}."
        )
    return Output(
        _page(window, path, first, min(arguments.limit or MAX_LINES, MAX_LINES), max_bytes)
    )


def _page(window: _Window, path: str, first: int, max_lines: int, max_bytes: int) -> str:
    lines = window.data.split(b"\n")[: min(max_lines, window.total_lines - first + 1)]
    room, taken = max_bytes, 0
    while taken < len(lines) and (room := room - len(lines[taken]) - 1) >= -1:
        taken += 1
    notes = []
    data = b"\n".join(lines[: taken or 1])
    text = data.decode(errors="replace")
    if not taken:
        text = head_of(text, max_bytes)
        rest = f"sed -n {first}p {shlex.quote(path)} | tail -c +{len(text.encode()) + 1}"
        text += " […]"
        notes.append(f"Line {first} is cut. For the rest, in bash: {rest} | head -c 8000")
    if text.count("\ufffd") > data.count("\ufffd".encode()):
        notes.append("Not valid UTF-8: bad bytes show as \ufffd.")
    last = first + (taken or 1) - 1
    if last < window.total_lines:
        notes.append(
            f"Lines {first}-{last} of {window.total_lines}. Continue with offset={last + 1}."
        )
    return (
        "\n".join([text, *(f"[{note}]" for note in notes)]) if text.strip() or notes else "[blank]"
    )


READ = Tool(
    "read",
    "Read a text file or an image. offset is the first line, from 1; limit is a count of lines.",
    _Arguments,
    _read,
)
