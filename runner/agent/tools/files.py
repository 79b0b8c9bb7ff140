"""Get and put a file's bytes through the sandbox, so that no link leads further than bash gets."""

import re
import unicodedata
from dataclasses import dataclass

from runner.agent.tools.base import Context, ToolError
from runner.sandbox.base import Command, Exit, Sink, capture, script

_MISSING, _FOLDER, _SPECIAL = 10, 11, 12
_REFUSE_ODD_FILES = f"""
[ ! -d "$p" ] || exit {_FOLDER}
[ -f "$p" ] || [ ! -e "$p" ] || exit {_SPECIAL}
"""
_FETCH = f"""
limit=$1; shift; n=0
for p; do [ ! -e "$p" ] || break; n=$((n + 1)); done
if [ ! -e "$p" ]; then
  LC_ALL=C stat -L -- "$1" 2>&1 | grep -q 'denied$' && exec cat -- "$1"
  exit {_MISSING}
fi
{_REFUSE_ODD_FILES}
echo "$n $(stat -L -c %s -- "$p")"
exec head -c "$limit" -- "$p"
"""
# The new content is complete before it takes the old file's place.
_STORE = f"""
p=$1
{_REFUSE_ODD_FILES}
[ ! -L "$p" ] || p=$(realpath -m -- "$p") || exit
[ -d "${{p%/*}}/" ] || mkdir -p -- "${{p%/*}}" || exit
new=${{p%/*}}/.shiftwork-$$
trap '[ ! -e "$new" ] || rm -f -- "$new"' EXIT
cat >"$new" || exit
if [ -e "$p" ]; then chmod --reference="$p" -- "$new" || exit; else echo new; fi
mv -fT -- "$new" "$p"
"""
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


class MissingFileError(ToolError):
    pass


@dataclass(frozen=True, slots=True)
class Fetched:
    path: str
    """As it was found."""
    size: int
    data: bytes
    """Its start, if it is larger than was asked for."""


def absolute(context: Context, path: str) -> str:
    if not path or "\0" in path or len(path) > 4096:
        raise ToolError("That is not a path. Give one relative to the work tree.")
    layout = context.sandbox.layout
    if path == "~" or path.startswith("~/"):
        return layout.home + path[1:]
    return path if path.startswith("/") else f"{layout.work}/{path}"


def _spellings(path: str) -> list[str]:
    """The path, then what the model may have meant by it."""
    plain = _ODD_SPACES.sub(" ", path.removeprefix("@")) or path
    screenshot = re.sub(r" (?=[AP]M\b)", "\u202f", plain)  # as macOS names them
    forms = [unicodedata.normalize(form, plain) for form in ("NFD", "NFC")]
    return list(dict.fromkeys([path, plain, *forms, screenshot]))


def fetch(context: Context, path: str, max_bytes: int) -> Fetched:
    spellings = [absolute(context, each) for each in _spellings(path)]
    command = Command(script(_FETCH, str(max_bytes), *spellings), context.limits.command_seconds)
    outcome, output = capture(context.sandbox, command, context.halt)
    _check(outcome, "read", path)
    header, _, data = output.partition(b"\n")
    index, size = map(int, header.split())
    return Fetched(spellings[index], max(size, len(data)), data)


def stream(context: Context, path: str, sink: Sink) -> None:
    command = Command(["cat", "--", path], context.limits.command_seconds)
    _check(context.sandbox.run(command, sink, context.halt), "read", path)


def store(context: Context, path: str, data: bytes) -> bool:
    """Replace a file atomically, and say whether it is new."""
    argv = script(_STORE, absolute(context, path))
    outcome, output = capture(context.sandbox, Command(argv, context.limits.command_seconds, data))
    _check(outcome, "write", path)
    return bool(output)


def _check(outcome: Exit, verb: str, path: str) -> None:
    if outcome.ok:
        return
    if outcome.code == _MISSING:
        raise MissingFileError(f"{path} does not exist. Look for it with `ls` or `find` in bash.")
    if outcome.code == _FOLDER:
        raise ToolError(f"{path} is a directory. List it with `ls` in bash.")
    if outcome.code == _SPECIAL:
        raise ToolError(f"{path} is a pipe, socket or device, not a file. Use bash for it.")
    cause = "it took too long" if outcome.timed_out else outcome.stderr.strip().rpartition(": ")[2]
    advice = " Only the work tree, $HOME and $TMPDIR are yours." if "denied" in cause else ""
    raise ToolError(f"Cannot {verb} {path}: {cause or 'the job was stopped'}.{advice}")
