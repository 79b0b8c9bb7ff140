"""The `write` tool."""

from msgspec import Struct

from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool
from runner.text import count


class _Arguments(Struct):
    path: str
    content: str


def _write(context: Context, arguments: _Arguments) -> Output:
    data = arguments.content.encode()
    verb = "Created" if files.store(context, arguments.path, data) else "Replaced"
    return Output(f"{verb} {arguments.path} ({count(len(data), 'byte')})")


WRITE = Tool("write", "Create or replace a file, and its parent directories.", _Arguments, _write)
