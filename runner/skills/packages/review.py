"""What a person should look at before trusting a skill, scripts first."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from runner.skills.packages.contents import File
from runner.text import listing, one_line

_RUNS = re.compile(
    r".*\.(sh|bash|zsh|fish|py|[cm]?[jt]s|rb|pl|php|lua|ps1|bat|cmd|go|rs)"
    r"|(.*/)?(package(-lock)?\.json|requirements\.txt|makefile|\.npmrc|(scripts|bin)/.*)",
    re.IGNORECASE | re.DOTALL,
)
_DIFF_LINES = 40
_DIFF_BYTES = 100_000
_WIDTH = 200


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    change: Literal["new", "changed", "removed"]
    diff: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class SkillReview:
    name: str
    description: str
    license: str | None
    scripts: Sequence[FileChange]
    """With the files that name dependencies, since installing those runs code too."""
    files: Sequence[FileChange]
    kept: Sequence[str] = ()
    """The user's own edits."""


@dataclass(frozen=True, slots=True)
class Review:
    source: str
    link: str
    revision: str | None
    author: str | None
    license: str | None
    skipped: Sequence[str]
    """The parts of the package that are not skills."""
    skills: Sequence[SkillReview]


def compare(
    old: Mapping[str, File], new: Mapping[str, File | None]
) -> tuple[list[FileChange], list[FileChange]]:
    """(scripts, other files) among `new`, where None is a removal, that differ from `old`."""
    scripts: list[FileChange] = []
    others: list[FileChange] = []
    for path in sorted(new):
        before, after = old.get(path), new[path]
        if before == after or not (file := after or before):
            continue
        runs = file.executable or file.data.startswith(b"#!") or _RUNS.fullmatch(path)
        if before and after:
            change = FileChange(path, "changed", _diff(before.data, after.data) if runs else ())
        else:
            change = FileChange(path, "new" if after else "removed")
        (scripts if runs else others).append(change)
    return scripts, others


def _diff(old: bytes, new: bytes) -> list[str]:
    if max(len(old), len(new)) > _DIFF_BYTES:
        return ["(too large to compare here)"]
    sides = (each.decode(errors="replace").splitlines() for each in (old, new))
    lines = [*difflib.unified_diff(next(sides), next(sides), n=1, lineterm="")][2:]
    rest = len(lines) - _DIFF_LINES
    shown = [line[:_WIDTH] + "…" * (len(line) > _WIDTH) for line in lines[:_DIFF_LINES]]
    return shown + ([f"({rest:,} more lines)"] if rest > 0 else [])


def lines_of(review: Review) -> Iterator[str]:
    """Each of a stranger's values stays on its line, so none can pose as part of the review."""
    yield review.source + (f" at {_flat(review.revision)}" if review.revision else "")
    yield f"  Link:     {_flat(review.link)}"
    yield f"  Author:   {_flat(review.author or 'not given')}"
    yield f"  Licence:  {_flat(review.license or 'not given')}"
    if review.skipped:
        yield f"  Skipped:  {', '.join(review.skipped)} (only skills are installed)"
    scripts = [(skill.name, each) for skill in review.skills for each in skill.scripts]
    yield "\nScripts to review:" if scripts else "\nNo new or changed scripts."
    for name, script in scripts:
        yield f"  {script.change:<8}{name}/{_flat(script.path)}"
        yield from (f"          {line}" for line in script.diff)
    yield "\nSkills:"
    for skill in review.skills:
        yield f"  {skill.name} - {_flat(skill.description)}"
        if skill.license and skill.license != review.license:
            yield f"    licence: {_flat(skill.license)}"
        for kind in "new", "changed", "removed":
            if paths := [_flat(each.path) for each in skill.files if each.change == kind]:
                yield f"    {kind}: {listing(paths)}"
        if skill.kept:
            yield f"    your edits are kept: {listing([_flat(each) for each in skill.kept])}"


def _flat(text: str) -> str:
    return one_line(text, _WIDTH)
