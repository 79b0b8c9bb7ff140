"""Find a project's skills in every location, and decide which of them are in force."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.config.paths import default_agent
from runner.config.settings import Settings, SkillSettings
from runner.errors import ShiftworkError
from runner.skills.activation import ACTIVE, KEEP_BUNDLED, LIBRARY
from runner.skills.scan import Scanner, Skill, Warn, scan_folder
from runner.skills.trees import DiskTree, GitTree, Tree, prefetch
from runner.store.checkout import find_checkout
from runner.store.files import BrokenLinkError, Files
from runner.text import nearest

PROJECT_FOLDERS = (ACTIVE, ".pi/skills", ".claude/skills", ".agents/skills")
USER_FOLDERS = (
    *("~/.shiftwork/skills", "~/.pi/agent/skills", "~/.claude/skills", "~/.agents/skills"),
    "~/.edgecrab/skills",
)
TAKE_BARE_FILES = (".pi/skills", ".pi/agent/skills")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_SANDBOX_PLATFORM = "linux"


@dataclass(frozen=True, slots=True)
class Listed:
    skill: Skill
    state: str
    """`active`, `inactive`, `disabled`, `hidden` (for another platform) or `shadowed`."""


@dataclass(frozen=True, slots=True)
class Catalog:
    entries: Sequence[Listed]
    """In order of precedence."""
    strays: Sequence[str]

    @property
    def active(self) -> list[Skill]:
        skills = (each.skill for each in self.entries if each.state == "active")
        return sorted(skills, key=lambda skill: skill.name.lower())

    def find(self, name: str) -> Listed:
        """The entry that a user means by `name`."""
        matches = [each for each in self.entries if is_named(each.skill, [name])]
        if not matches:
            raise unknown(name, (each.skill for each in self.entries))
        return next((each for each in matches if each.state == "active"), matches[0])

    def library_folder(self, name: str) -> str:
        """The path under skills/ of the skill that a user wants to activate."""
        path = name.strip().rstrip("/").removeprefix(f"{LIBRARY}/")
        for each in self.entries:
            skill, folder = each.skill, each.skill.real_folder.removeprefix(f"{LIBRARY}/")
            in_library = skill.source == "project" and folder != skill.real_folder
            if in_library and not skill.bare and (is_named(skill, [name]) or folder == path):
                return folder
        found = self.find(name)
        raise ShiftworkError(
            f"{name} is not in {LIBRARY}/: it is {found.skill.path}, and is {found.state}",
            remedy=f"Copy it there with `shiftwork skills install official/{found.skill.name}`"
            if found.skill.source == "bundled"
            else "It needs no link",
        )

    def load(self, name: str) -> Skill:
        """A skill to preload. A bundled one need not be active."""
        found = self.find(name)
        if found.state == "active" or (found.state, found.skill.source) == ("inactive", "bundled"):
            return found.skill
        if found.state == "disabled":
            remedy = "Take it out of skills.disabled and skills.platform_disabled"
            raise ShiftworkError(f"The skill {name} is disabled", remedy=remedy)
        raise ShiftworkError(
            f"The skill {name} does not run on Linux, as jobs do", remedy="Check its `platforms`"
        )


def is_named(skill: Skill, names: Iterable[str]) -> bool:
    return any(
        name.strip().lower() in (skill.name.lower(), skill.folder_name.lower()) for name in names
    )


def unknown(name: str, skills: Iterable[Skill]) -> ShiftworkError:
    near = nearest(name, (skill.name for skill in skills))
    return ShiftworkError(
        f"There is no skill named {name}",
        remedy=f"Did you mean {near}?"
        if near
        else "See `shiftwork skills list --all`. A job has only what is active and committed",
    )


def commit_tree(files: Files) -> GitTree:
    prefetch(files, [each.partition("/")[0] for each in PROJECT_FOLDERS])
    return GitTree(files)


def discover(
    project: Tree,
    settings: Settings,
    warn: Warn,
    *,
    inactive: bool = False,
    broken: Warn | None = None,
) -> Catalog:
    """`inactive` adds the rest of skills/. `broken`, if given, hears of what cannot be loaded."""
    if not settings.skills.discover:
        return Catalog((), ())
    inside = Scanner(project, broken or warn, "project")
    outside = Scanner(DiskTree(), broken or warn, "user")
    skills = []
    for scanner, folders in (inside, PROJECT_FOLDERS), (outside, USER_FOLDERS):
        for folder in map(os.path.expanduser, folders):
            skills += scanner.scan(folder, bare_files=folder.endswith(TAKE_BARE_FILES))
    outside.source = "external"
    for entry in settings.skills.external_dirs:
        skills += _external(entry, project, inside, outside, warn)
    idle = inside.scan(LIBRARY) if inactive else []
    outside.source = "bundled"
    bundled = outside.scan(str(default_agent() / LIBRARY))
    if _exists(project, ACTIVE) and not _exists(project, KEEP_BUNDLED):
        idle += bundled
    else:
        skills += bundled
    channels = {name.lower(): off for name, off in settings.skills.platform_disabled.items()}
    disabled = (*settings.skills.disabled, *channels.get(settings.channel, ()))
    entries = [
        *_ranked(skills, disabled, warn),
        *(Listed(each, "disabled" if is_named(each, disabled) else "inactive") for each in idle),
    ]
    return Catalog(entries, inside.passed_over() + outside.passed_over())


def _ranked(skills: Sequence[Skill], disabled: Sequence[str], warn: Warn) -> Iterator[Listed]:
    winners: dict[str, Skill] = {}
    for skill in skills:
        platforms = [each.lower() for each in skill.reading.items("platforms")]
        if is_named(skill, disabled):
            yield Listed(skill, "disabled")
        elif platforms and _SANDBOX_PLATFORM not in platforms:
            yield Listed(skill, "hidden")
        elif (first := winners.setdefault(skill.name.lower(), skill)) is skill:
            yield Listed(skill, "active")
        else:
            if skill.source != "bundled":  # those are there to be replaced
                warn(
                    f"The skill {skill.path} is shadowed by {first.path}, which has the same name."
                )
            yield Listed(skill, "shadowed")


def _exists(tree: Tree, path: str) -> bool:
    try:
        return tree.locate(path) is not None
    except BrokenLinkError:
        return False


def _in_project(entry: str) -> bool:
    return "$" not in entry and not posixpath.normpath(entry).startswith(("/", "~", ".."))


def _external(
    entry: str, project: Tree, inside: Scanner, outside: Scanner, warn: Warn
) -> list[Skill]:
    names = [braced or plain for braced, plain in _VARIABLE.findall(entry)]
    if unset := [name for name in names if not os.environ.get(name)]:
        warn(f"Skipped {entry} of skills.external_dirs: {unset[0]} is not set.")
        return []
    if _in_project(entry):
        path = posixpath.normpath(entry).removesuffix(".")
        if _exists(project, path):
            return inside.scan(path, itself=True)
    else:
        path = os.path.expanduser(os.path.expandvars(entry))
        if not os.path.isabs(path) and (checkout := find_checkout(Path.cwd())):
            path = os.path.join(checkout.root, path)
        if os.path.exists(path):
            return outside.scan(os.path.abspath(path), itself=True)
    warn(f"Skipped {entry} of skills.external_dirs: there is no such folder.")
    return []


def report_faults(skills: Iterable[Skill], warn: Warn) -> None:
    for skill in skills:
        for fault in skill.reading.faults:
            warn(fault.at(skill.path))


def requested_skills(catalog: Catalog, settings: SkillSettings, entry: str) -> list[Skill]:
    """What one name or path of `-S` stands for."""
    if "/" in entry:
        problems = [f"There is no skill at {entry}"]
        if skills := scan_folder(Path(entry), problems.append):
            return skills
        raise ShiftworkError(problems[-1], remedy="Give a folder that holds a SKILL.md")
    if not settings.discover:
        raise ShiftworkError(f"--no-skills turns off the skill {entry}", remedy="Give its path")
    return [catalog.load(entry)]


def outside_folders(settings: SkillSettings) -> list[str]:
    """The folders of this machine that these settings would let the sandbox read."""
    external = (each for each in settings.external_dirs if not _in_project(each))
    return [*external, *(each for each in settings.requested if "/" in each)]


def check_requested(files: Files, settings: Settings) -> None:
    """Fail, before a job is made, if `-S` names a skill that cannot be loaded."""
    if settings.skills.requested:
        catalog = discover(commit_tree(files), settings, lambda _: None)
        for entry in settings.skills.requested:
            requested_skills(catalog, settings.skills, entry)
