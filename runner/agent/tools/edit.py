"""The `edit` tool. It changes one span of a file, and leaves every other byte as it was."""

import difflib
import re
from itertools import islice

from msgspec import Struct

from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool, ToolError
from runner.agent.tools.read import is_binary
from runner.text import head_of, listing

MAX_EDITED_BYTES = 32 << 20
_MAX_MATCHES = 1_000
_SHOWN_BYTES = 600
_COMPARED_LINES = 20_000
_BOM = "\ufeff"
_LOOKALIKES = (
    "'\u2018\u2019\u201a\u201b",
    '"\u201c\u201d\u201e\u201f',
    "-\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    " \u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
)
_ANY_STYLE = {character: f"[{re.escape(group)}]" for group in _LOOKALIKES for character in group}

Span = tuple[int, int]


def _spans(text: str, pattern: str) -> list[Span]:
    """Overlapping matches too."""
    compiled, spans = re.compile(pattern), list[Span]()
    at = 0
    while len(spans) < _MAX_MATCHES and (match := compiled.search(text, at)):
        spans.append(match.span())
        at = match.start() + (2 if match[0].startswith("\r\n") else 1)
    return spans


def _exact(old: str) -> str:
    return r"\r?\n".join(map(re.escape, old.split("\n")))


def _loose(old: str) -> str:
    lines = [line.rstrip(" \t") for line in old.split("\n")]
    styled = ("".join(_ANY_STYLE.get(each) or re.escape(each) for each in line) for line in lines)
    return r"[ \t]*\r?\n".join(styled)


def replace_once(text: str, old: str, new: str) -> tuple[str, bool]:
    """The new text, and whether the match was exact."""
    if text.startswith(_BOM):
        inner = replace_once(text[1:], old.removeprefix(_BOM), new.removeprefix(_BOM))
        return _BOM + inner[0], inner[1]
    if not old:
        raise ToolError("old_text is empty. To create or replace a whole file, use write.")
    literal = "\r" in old and old in text  # the model is being exact about line endings
    wanted = old.replace("\r\n", "\n")
    exact = _spans(text, re.escape(old) if literal else _exact(wanted))
    spans = exact or (_spans(text, _loose(wanted)) if wanted.strip() else [])
    if not spans:
        raise ToolError(f"old_text is not in the file.{_closest(text, wanted)}")
    if len(spans) > 1:
        lines = [str(text.count("\n", 0, start) + 1) for start, _ in spans[:11]]
        times = f"{len(spans)}{' or more' if len(spans) == _MAX_MATCHES else ''} times"
        raise ToolError(
            f"old_text occurs {times}, at lines {listing(lines[:10])}{', …' * (len(lines) > 10)}. "
            "Nothing changed. Add lines around it to make it unique."
        )
    start, end = spans[0]
    if not literal:
        at = text.find("\n", start)
        at = text.rfind("\n") if at < 0 else at
        if at > 0 and text[at - 1] == "\r":
            new = re.sub(r"\r?\n", "\r\n", new)
    if text[start:end] == new:
        raise ToolError("new_text is the same as what is there, so nothing changed.")
    return text[:start] + new + text[end:], bool(exact)


def _closest(text: str, old: str) -> str:
    lines = text.split("\n")[:_COMPARED_LINES]
    wanted = old.split("\n")
    anchor = max(wanted, key=len)
    stripped = [line.strip()[:200] for line in lines]
    if not (close := difflib.get_close_matches(anchor.strip()[:200], stripped, n=1, cutoff=0.5)):
        return " Read the file again."
    first = max(0, stripped.index(close[0]) - wanted.index(anchor))
    shown = "\n".join(lines[first : first + len(wanted)])
    return f" The closest text starts at line {first + 1}:\n{shown}"


def _diff(before: str, after: str) -> str:
    old, new = before.split("\n"), after.split("\n")
    same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    same = min(len(old), len(new)) if same is None else same
    del old[:same], new[:same]
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    changed = islice(difflib.unified_diff(old[:500], new[:500], n=0, lineterm=""), 2, None)
    return "\n".join([f"at line {same + 1}:", *(each for each in changed if each[:2] != "@@")])


class _Arguments(Struct):
    path: str
    old_text: str
    new_text: str


def _edit(context: Context, arguments: _Arguments) -> Output:
    path = arguments.path
    try:
        file = files.fetch(context, path, MAX_EDITED_BYTES)
    except files.MissingFileError:
        raise ToolError(f"{path} does not exist. To create it, use write.") from None
    if file.size > MAX_EDITED_BYTES:
        raise ToolError(f"{path} is over {MAX_EDITED_BYTES >> 20} MiB. Change it with bash.")
    if is_binary(file.data):
        raise ToolError(f"{path} is binary. Change it with bash.")

    def shown(text: str, size: int) -> str:
        text = (
            context.protected.redact(text).encode(errors="surrogateescape").decode(errors="replace")
        )
        return text if (head := head_of(text, size)) == text else f"{head} […]"

    before = file.data.decode(errors="surrogateescape")
    try:
        after, exact = replace_once(before, arguments.old_text, arguments.new_text)
    except ToolError as error:
        raise ToolError(f"{path}: {shown(str(error), 3 * _SHOWN_BYTES)}") from None
    files.store(context, file.path, after.encode(errors="surrogateescape"))
    how = "" if exact else " (matched ignoring trailing spaces and the style of quotes and dashes)"
    return Output(f"Edited {path}{how} {shown(_diff(before, after), _SHOWN_BYTES)}")


EDIT = Tool(
    "edit", "Replace old_text, which must occur exactly once, with new_text.", _Arguments, _edit
)
