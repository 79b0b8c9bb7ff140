"""Write a skill out for the model or the user, with its placeholders filled in."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from runner.errors import ShiftworkError
from runner.skills.contents import helper_files, read_helper
from runner.skills.scan import Skill, Warn
from runner.text import listing, one_line

_FIELD_BYTES = 2_000
_LISTED_FILES = 50
_PLACEHOLDER = re.compile(
    r"\$?\{(?P<folder>baseDir|extensionDir)\}|\$\{CLAUDE_(?P<claude>SKILL_DIR|SESSION_ID)\}"
    r"|\$ARGUMENTS\[(?P<index>\d{1,9})\]|\$(?P<name>\w+(?:-\w+)*)"
)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # an apostrophe in prose
        return arguments.split()


def _path_at(match: re.Match[str], path: str) -> str:
    """A shell leaves `~` alone inside quotes, or after `=` in a flag."""
    line = match.string[max(0, match.start() - 500) : match.start()].rpartition("\n")[2]
    quoted = line.count('"') % 2 or line.endswith("=")
    return f"$HOME{path[1:]}" if quoted and path.startswith("~") else path


def fill(skill: Skill, folder: str, session: str, arguments: str | None = None) -> tuple[str, str]:
    """The body, and the arguments that it did not take. None means that it was not invoked."""
    words, names = _words(arguments or ""), skill.reading.items("arguments")
    taken: set[int] = set()

    def word(index: int) -> str:
        taken.add(index)
        return words[index] if index < len(words) else ""

    def value(match: re.Match[str]) -> str:
        if match["claude"] == "SESSION_ID":
            return session
        if match["folder"] or match["claude"]:
            above = match["folder"] == "extensionDir"
            return _path_at(match, posixpath.dirname(folder) if above else folder)
        if arguments is None:
            return match[0]
        if match["index"]:
            return word(int(match["index"]))
        # `$tag-rc` is the argument `tag-rc` if there is one, and else `tag` and a suffix.
        for name in match["name"], match["name"].partition("-")[0]:
            suffix = match["name"][len(name) :]
            if name == "ARGUMENTS":
                taken.update(range(len(words)))
                return arguments + suffix
            if name in names:
                return word(names.index(name)) + suffix
        return match[0]

    body = _PLACEHOLDER.sub(value, skill.reading.body)
    rest = [each for index, each in enumerate(words) if index not in taken]
    return body, (arguments or "") if len(rest) == len(words) else shlex.join(rest)


def render(
    skill: Skill,
    folder: str,
    session: str,
    warn: Warn,
    *,
    arguments: str | None = None,
    notes: Sequence[str] = (),
    details: bool = False,
) -> str:
    """`details` adds the fields and the names of the helper files."""
    body, rest = fill(skill, folder, session, arguments)
    head = [f"Folder: {folder}", *notes]
    if details:
        written = skill.reading.written
        fields = {"description": skill.description} | {
            name: each.text for name, each in written.items() if name not in ("name", "description")
        }
        head += (f"{name}: {one_line(text, _FIELD_BYTES)}" for name, text in fields.items())
        if files := [each.path for each in helper_files(skill, [])]:
            head.append(f"Files: {listing(files, _LISTED_FILES)}")
    parts = ["\n".join([f"# Skill: {skill.name}", *head]), body]
    for path in dict.fromkeys(skill.reading.items("read_files")):
        try:
            parts.append(f"## File: {path}\n\n{read_helper(skill, path).strip()}")
        except ShiftworkError as error:
            warn(f"{skill.path}:{skill.reading.line_of('read_files')}: {error}")
    return "\n\n".join(filter(None, [*parts, rest and f"# Request\n\n{rest}"]))
