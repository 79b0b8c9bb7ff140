"""Find the active skills of a commit."""

from collections.abc import Callable
from dataclasses import dataclass

from runner.config.settings import Settings, SkillSettings
from runner.errors import ShiftworkError
from runner.skills.activation import ACTIVE
from runner.skills.frontmatter import read_skill
from runner.store.files import BrokenLinkError, Files

_LOCATIONS = (ACTIVE, ".pi/skills")


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    folder: str
    """Relative to the work tree."""
    files: tuple[str, ...]
    """The names in that folder."""


def find_skills(files: Files, settings: SkillSettings, warn: Callable[[str], None]) -> list[Skill]:
    """One bad skill is reported, and takes down no other."""
    skills: dict[str, Skill] = {}
    seen = set()
    for folder in (f"{place}/{name}" for place in _LOCATIONS for name in files.names(place)):
        try:
            found = files.resolve(folder)
            if not found or found[0] in seen:
                continue
            seen.add(found[0])
            skill = _load(files, folder, warn)
        except (BrokenLinkError, ShiftworkError) as error:
            warn(f"Skipped the skill {folder}: {error}")
            continue
        if not skill or skill.name in settings.disabled:
            continue
        if (first := skills.setdefault(skill.name, skill)) is not skill:
            warn(f"Skipped the skill {folder}: {first.folder} has the same name")
    return sorted(skills.values(), key=lambda skill: skill.name)


def _load(files: Files, folder: str, warn: Callable[[str], None]) -> Skill | None:
    names = files.names(folder)
    if not (name := next((each for each in names if each.lower() == "skill.md"), None)):
        return None
    path = f"{folder}/{name}"
    reading = read_skill(files.read(path) or b"", folder.rpartition("/")[2], path)
    for fault in reading.faults:
        warn(f"{path}: {fault}" if reading.description else f"Skipped the skill {path}: {fault}")
    if not reading.description:
        return None
    return Skill(reading.name, reading.description, folder, tuple(names))


def outside_folders(settings: SkillSettings) -> list[str]:
    """The folders of this machine that these settings would let the sandbox read."""
    return [*settings.external_dirs, *(each for each in settings.requested if "/" in each)]


def check_requested(files: Files, settings: Settings) -> None:
    """Fail, before a job is made, if `-S` names a skill that cannot be loaded."""
    if not settings.skills.requested:
        return
    known = {skill.name for skill in find_skills(files, settings.skills, lambda _: None)}
    if unknown := [name for name in settings.skills.requested if name not in known]:
        raise ShiftworkError(f"There is no skill named {unknown[0]}", remedy="Check the name")
