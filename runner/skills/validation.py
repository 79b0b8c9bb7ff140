"""Check a skill strictly, so that other agents load it too."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.errors import ShiftworkError
from runner.skills.activation import MAX_NAME_CHARACTERS, slug
from runner.skills.contents import helper_files, read_helper
from runner.skills.discovery import TAKE_BARE_FILES, Catalog
from runner.skills.frontmatter import MAX_DESCRIPTION_CHARACTERS, Fault, Reading
from runner.skills.scan import Scanner, Skill
from runner.skills.trees import DiskTree
from runner.text import nearest, one_line

_MAX_BODY_LINES = 500
_LONGEST = {"description": MAX_DESCRIPTION_CHARACTERS, "compatibility": 500}
_PLATFORMS = ("darwin", "linux", "windows")
_TEXTS = (
    *("name", "description", "when_to_use", "license", "compatibility", "category"),
    *("context", "shell"),
)
_FLAGS = ("disable-model-invocation", "user-invocable")
_LISTS = ("platforms", "read_files", "arguments", "allowed-tools")
_KNOWN = (*_TEXTS, *_FLAGS, *_LISTS, "metadata", "argument-hint")


class Report:
    """Each line names a file, and says what to do."""

    def __init__(self) -> None:
        self.checked = 0
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def check_path(self, path: Path) -> None:
        problems: list[str] = []
        scanner, start = Scanner(DiskTree(), problems.append), posixpath.abspath(path)
        skills = scanner.scan(start, bare_files=start.endswith(TAKE_BARE_FILES), itself=True)
        if not skills and not problems:
            problems.append(f"{path}: there is no skill. Give a folder that holds a SKILL.md.")
        self.errors += problems
        self._check(skills, scanner.passed_over())

    def check_catalog(self, catalog: Catalog) -> None:
        skills = [each.skill for each in catalog.entries if each.skill.source != "bundled"]
        self._check(skills, catalog.strays)

    def _check(self, skills: Sequence[Skill], strays: Sequence[str]) -> None:
        self.checked += len(skills)
        for skill in skills:
            self.errors += (fault.at(skill.path) for fault in errors_in(skill))
            self.warnings += (fault.at(skill.path) for fault in warnings_in(skill))
        self.warnings += (
            f"{path}: it is ignored here. If it is a skill, move it to {path[:-3]}/SKILL.md."
            for path in strays
        )


def errors_in(skill: Skill) -> list[Fault]:
    reading = skill.reading
    faults = [*reading.faults, *_name_errors(reading, skill.folder_name)]
    for name in reading.fields:
        if error := field_error(reading, name):
            faults.append(Fault(reading.line_of(name), *error))
    return sorted(faults, key=lambda fault: fault.line)


def _name_errors(reading: Reading, folder: str) -> Iterator[Fault]:
    name, line = reading.text("name"), reading.line_of("name")
    if not name:
        yield Fault(line, "it has no name", f"Add `name: {slug(folder) or 'my-skill'}`")
        return
    if len(name) > MAX_NAME_CHARACTERS:
        yield Fault(line, f"the name is over {MAX_NAME_CHARACTERS} characters", "Shorten it")
    elif name != slug(name):
        problem = f"the name {name!r} may have only a-z, 0-9, and single hyphens between them"
        yield Fault(line, problem, f"Use {slug(name) or 'another'}")
    if name != folder:
        problem = f"the name {one_line(name, 80)!r} is not that of its folder, {folder!r}"
        yield Fault(line, problem, "Rename one of them")


def field_error(reading: Reading, name: str) -> tuple[str, str] | None:
    """The problem with one field, and its remedy."""
    value = reading.fields[name]
    if name in _KNOWN and (written := reading.written.get(name)) and written.key != name:
        return f"{written.key} is spelt differently by other agents", f"Write {name}"
    if name in _TEXTS and not isinstance(value, str):
        return f"{name} is not text", "Put quotes around it"
    stands_in = name == "when_to_use" and not reading.text("description")
    if (most := _LONGEST.get("description" if stands_in else name)) and len(value) > most:
        return f"{name} has {len(value):,} characters", f"Shorten it to {most:,}"
    if name in _FLAGS and reading.flag(name) is None:
        return f"{name} is neither true nor false", "Write one of them"
    if name == "metadata" and value and not isinstance(value, dict):
        return "metadata is not a map", "Write `key: value` lines under it, indented"
    if name in _LISTS and (isinstance(value, dict) or any(not isinstance(x, str) for x in value)):
        return f"{name} is not a list of words", f"Write it as {name}: [a, b]"
    if name == "platforms" and (odd := [x for x in reading.items(name) if x not in _PLATFORMS]):
        return f"{odd[0]} is not a platform", f"Use any of {', '.join(_PLATFORMS)}"
    return None


def warnings_in(skill: Skill) -> Iterator[Fault]:
    reading = skill.reading
    for name in reading.fields:
        if name not in _KNOWN:
            near = nearest(name, _KNOWN, 0.8)
            remedy = f"Write {near}, if that was meant" if near else "Move it under `metadata`"
            yield Fault(reading.line_of(name), f"{name} is not a known field", remedy)
    if (lines := reading.body.count("\n") + 1) > _MAX_BODY_LINES:
        remedy = f"Keep it to {_MAX_BODY_LINES}, and move detail into files beside it"
        yield Fault(1, f"its body has {lines:,} lines", remedy)
    for path in reading.items("read_files"):
        try:
            read_helper(skill, path)
        except ShiftworkError as error:
            yield Fault(reading.line_of("read_files"), error.problem, error.remedy)
    for path, node, link in helper_files(skill, []):
        if not link and not node.executable and _is_script(skill, path):
            remedy = f"Run `chmod +x {posixpath.join(skill.folder, path)}`"
            yield Fault(1, f"the script {path} is not executable", remedy)


def _is_script(skill: Skill, path: str) -> bool:
    """A module that others import has no `#!`, and need not be executable."""
    if not re.search(r"(\.(sh|bash|py|[cm]?js|ts|rb|pl)|(^|/)[^./]+)$", path):
        return False
    try:
        return path.endswith(".sh") or read_helper(skill, path).startswith("#!")
    except ShiftworkError:
        return False
