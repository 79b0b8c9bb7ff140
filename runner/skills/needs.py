"""Read what a skill needs installed: package.json, requirements.txt and inline script metadata."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from runner.errors import ShiftworkError
from runner.skills.contents import read_helper
from runner.skills.scan import Skill

_INLINE = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n){0,1000}?)# ///[ \t]*$", re.M)
_NPM_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies")


@dataclass(frozen=True, slots=True)
class Need:
    kind: Literal["npm", "pip", "inline"]
    file: str
    """The manifest or script, relative to the skill's folder."""
    packages: tuple[str, ...] = ()
    """What inline metadata names."""


def needs_of(skill: Skill, fail: Callable[[str, str], None]) -> Iterator[Need]:
    """`fail` is given each file that cannot be understood, and why."""
    for folder in ("", "scripts") if "scripts" in skill.names else ("",):
        path = posixpath.join(skill.real_folder, folder)
        try:
            names = skill.tree.names(path) if folder else skill.names
        except ShiftworkError as error:
            fail(folder, str(error))
            continue
        for name in names:
            committed = skill.source == "project" and "node_modules" in names
            if name == "package.json" and committed:
                continue
            file = posixpath.join(folder, name)
            try:
                if need := _need_in(skill, file):
                    yield need
            except (ShiftworkError, ValueError, RecursionError) as error:
                fail(file, str(error))


def _need_in(skill: Skill, file: str) -> Need | None:
    name = posixpath.basename(file)
    if name == "package.json":
        manifest = json.loads(read_helper(skill, file))
        if isinstance(manifest, dict) and any(map(manifest.get, _NPM_SECTIONS)):
            return Need("npm", file)
    elif name == "requirements.txt":
        if re.search(r"^[ \t]*[^#\s]", read_helper(skill, file), re.M):
            return Need("pip", file)
    elif name.endswith(".py") or "." not in name:
        try:
            block = _INLINE.search(read_helper(skill, file))
        except ShiftworkError:
            return None  # a folder or a program
        if block and (packages := _inline_packages(block[1])):
            return Need("inline", file, packages)
    return None


def _inline_packages(comment: str) -> tuple[str, ...]:
    import tomllib

    packages = tomllib.loads(re.sub(r"(?m)^# ?", "", comment)).get("dependencies", [])
    if not isinstance(packages, list) or not all(isinstance(each, str) for each in packages):
        raise ValueError("its dependencies are not a list of strings")
    return tuple(sorted(packages))
