"""Put skills, and what they need, where a job's sandbox can run them."""

import contextlib
import os
import posixpath
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runner.config.redaction import Redactor
from runner.errors import ShiftworkError
from runner.sandbox.base import Command, Layout, Sandbox, capture
from runner.skills.activation import slug
from runner.skills.contents import Item, contents, write_items
from runner.skills.dependencies import Install, Installer, InstallError
from runner.skills.needs import needs_of
from runner.skills.scan import Skill, Warn

SHELF = "~/.skills"
"""A link to the read-only folder, so that the prompt is the same in every sandbox."""
_PYTHON_PACKAGES = ".skills-python"
_HELPERS = ".helpers"


@dataclass(frozen=True, slots=True)
class Placed:
    skill: Skill
    key: str
    """Its name on the shelf."""
    in_work_tree: bool
    notes: list[str] = field(default_factory=list)
    """What the model should know when it loads the skill."""

    @property
    def on_shelf(self) -> str:
        return f"{SHELF}/{self.key}"

    @property
    def location(self) -> str:
        """As the prompt gives it."""
        if not self.in_work_tree:
            return f"{self.on_shelf}/"
        return self.skill.path if self.skill.bare else f"{self.skill.folder or '.'}/"

    def absolute(self, layout: Layout) -> str:
        if self.in_work_tree:
            return posixpath.join(layout.work, self.skill.folder).rstrip("/")
        return layout.home + self.on_shelf[1:]


def place(skills: Sequence[Skill], in_work_tree: Callable[[Skill], bool]) -> list[Placed]:
    placed: dict[str, Placed] = {}
    for skill in skills:
        key = stem = slug(skill.folder_name) or "skill"
        number = 1
        while key in placed:
            key = f"{stem}-{(number := number + 1)}"
        placed[key] = Placed(skill, key, skill.source == "project" and in_work_tree(skill))
    return list(placed.values())


class Stocker:
    """Fills one sandbox's shelf. One skill's trouble keeps no other from it."""

    def __init__(self, sandbox: Sandbox, protected: Redactor, installer: Installer, warn: Warn):
        self.failures: list[str] = []
        self._sandbox = sandbox
        self._protected = protected
        self._installer = installer
        self._warn = warn

    def stock(self, skills: Sequence[Placed], linked: Collection[str]) -> None:
        """Skills in the work tree get a link on the shelf only if their key is in `linked`."""
        copies: dict[str, list[Item]] = {}
        installs: list[tuple[Placed, Install]] = []
        for each in skills:
            try:
                installs += self._survey(each, copies)
            except ShiftworkError as error:
                self.failures.append(
                    f"The files of the skill {each.skill.name} are missing: {error}"
                )
        if installs:
            self._installer.fetch([install for _, install in installs], self._sandbox)
        links = [each for each in skills if each.in_work_tree and each.key in linked]

        def fill(shelf: Path) -> None:
            for key, items in copies.items():
                write_items(items, shelf / key)
            for each in links:
                (shelf / each.key).symlink_to(each.absolute(self._sandbox.layout))
            self._link_packages(installs, shelf)

        if copies or links or any(install.need.kind != "npm" for _, install in installs):
            self._link_shelf(self._sandbox.share("skills", fill))
        for index, (each, install) in enumerate(installs):
            self._unpack(index, each, install)

    def _survey(
        self, placed: Placed, copies: dict[str, list[Item]]
    ) -> list[tuple[Placed, Install]]:
        skill = placed.skill
        needs = list(needs_of(skill, partial(self._fail, placed)))
        files: list[Item] = []
        if not placed.in_work_tree:
            files = copies[placed.key] = contents(skill, self._protected, self._warn)
        elif needs:
            files = contents(skill, self._protected, lambda _: None)
        # Without SKILL.md, so that a change of wording installs nothing.
        return [
            (placed, Install(skill.name, need, () if need.kind == "inline" else files[1:]))
            for need in needs
        ]

    def _fail(self, placed: Placed, file: str, why: str) -> None:
        self.failures.append(
            f"The dependencies of the skill {placed.skill.name} ({file}) failed to install: {why}"
        )

    def _target(self, index: int, placed: Placed, install: Install) -> str:
        """Where an install's result goes."""
        layout, need = self._sandbox.layout, install.need
        if need.kind != "npm":
            return f"{layout.home}/{_PYTHON_PACKAGES}/{placed.key}-{index}"
        folder = placed.absolute(layout) if placed.in_work_tree else self._copy_of(placed)
        return posixpath.join(folder, posixpath.dirname(need.file), "node_modules")

    def _copy_of(self, placed: Placed) -> str:
        return f"{self._sandbox.layout.own}/skills/{placed.key}"

    def _link_packages(self, installs: Sequence[tuple[Placed, Install]], shelf: Path) -> None:
        """Make node and Python find what will be unpacked."""
        owners: list[str] = []
        for index, (placed, install) in enumerate(installs):
            need, target = install.need, self._target(index, placed, install)
            folder = placed.absolute(self._sandbox.layout)
            if need.kind == "pip":
                owners = [folder, target, target, target, *owners]
            elif need.kind == "inline":  # last, which is first on the script's path
                owners += [f"{folder}/{need.file}", target]
            elif not placed.in_work_tree:
                with contextlib.suppress(OSError):  # scripts/ may be a link to another such folder
                    (shelf / placed.key / need.file).with_name("node_modules").symlink_to(target)
        if not owners:
            return
        inside, helpers = Path(__file__).with_name("inside"), shelf / _HELPERS
        (helpers / "bin").mkdir(parents=True)
        (helpers / "packages").write_bytes(os.fsencode("\0".join(owners)))
        shutil.copyfile(inside / "sitecustomize.py", helpers / "sitecustomize.py")
        inline = any(install.need.kind == "inline" for _, install in installs)
        for name in ("python", "uv") if inline else ("python",):
            Path(shutil.copyfile(inside / name, helpers / "bin" / name)).chmod(0o755)
        env, there = self._sandbox.env, f"{self._sandbox.layout.home}{SHELF[1:]}/{_HELPERS}"
        env["PYTHONPATH"] = ":".join(filter(None, [there, env.get("PYTHONPATH")]))
        env["PATH"] += f":{there}/bin"

    def _link_shelf(self, shared: str) -> None:
        link = Command(["ln", "-sT", shared, self._sandbox.layout.home + SHELF[1:]])
        if not (outcome := capture(self._sandbox, link)[0]).ok:
            self.failures.append(f"The skills in {SHELF} are missing: {outcome.stderr.strip()}")

    def _unpack(self, index: int, placed: Placed, install: Install) -> None:
        layout, need = self._sandbox.layout, install.need
        places = [target := self._target(index, placed, install)]
        if need.kind == "npm" and not placed.in_work_tree:
            places += [placed.absolute(layout), self._copy_of(placed)]
        try:
            self._installer.unpack(install, self._sandbox, *places)
        except InstallError as error:
            self._fail(placed, need.file, str(error))
            return
        if need.kind == "pip":
            self._sandbox.env["PATH"] += f":{target}/bin"
            path = target.replace(layout.home, "~")
            placed.notes.append(f"{need.file} is installed. For your own code: PYTHONPATH={path}")
        elif need.kind == "npm":
            placed.notes.append(f"{need.file} is installed.")
