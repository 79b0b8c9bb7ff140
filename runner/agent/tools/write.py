"""The `write` tool."""

from msgspec import Struct

from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool
from runner.sandbox.base import Command, capture
from runner.text import count


class _Arguments(Struct):
    path: str
    content: str


def _write(context: Context, arguments: _Arguments) -> Output:
    data = arguments.content.encode()
    verb = "Created" if files.store(context, arguments.path, data) else "Replaced"
    text = f"{verb} {arguments.path} ({count(len(data), 'byte')})"
    check = Command(
        ["git", "check-ignore", "-q", "--", files.absolute(context, arguments.path)], 10
    )
    if verb == "Created" and capture(context.sandbox, check)[0].ok:
        text += ". Git ignores it, so it is not saved unless you run `git add -f`."
    return Output(text)


WRITE = Tool("write", "Create or replace a file, and its parent directories.", _Arguments, _write)
