"""The folder that skills are installed into, changed all at once or not at all."""

import contextlib
import fcntl
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.config.paths import state_file
from runner.errors import ShiftworkError
from runner.skills.activation import (
    KEEP_BUNDLED,
    KEEP_BUNDLED_TEXT,
    LIBRARY,
    activate,
    deactivate,
)
from runner.skills.discovery import USER_FOLDERS
from runner.skills.packages.contents import File
from runner.skills.packages.lock import LOCK, Locked, lock_bytes, read_lock
from runner.skills.packages.package import destination, unsafe, write_file
from runner.store.checkout import hand_over

_STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@dataclass(frozen=True, slots=True)
class Change:
    """What becomes of one skill."""

    name: str
    locked: Locked | None
    """None removes the skill."""
    files: Mapping[str, File | None] = field(default_factory=dict)
    """To write, or with None to delete."""
    merge: bool = False
    """Start from the folder as it is, and not from an empty one."""
    activate: bool = False
    rescue: bool = False
    """The folder holds work of the user's own, so a copy is kept."""


@dataclass(frozen=True, slots=True)
class Shelf:
    folder: Path
    project: Path | None
    """None for the user's own folder, where every skill is active."""

    @property
    def locked(self) -> dict[str, Locked]:
        return read_lock(self.folder)

    def place(self, name: str) -> Path:
        if name.lower() in ("", "active", LOCK) or name.startswith(".") or "/" in name:
            raise ShiftworkError(f"A skill cannot be named {name!r}", remedy="Use another name")
        return self.folder / name

    def link(self, name: str) -> Path:
        return self.folder / "active" / name

    def is_linked(self, name: str) -> bool:
        link = self.link(name)
        return link.is_symlink() and os.path.realpath(link) == os.path.realpath(self.place(name))

    def apply(self, changes: Sequence[Change]) -> dict[str, Path]:
        """Returns, by name, where the copies of rescued folders are."""
        if not changes:
            return {}
        locked = {**self.locked, **{each.name: each.locked for each in changes}}
        with contextlib.ExitStack() as undo, self._staging(undo) as staging:
            rescued = {each.name: _rescue(self.place(each.name)) for each in changes if each.rescue}
            for each in changes:
                if each.locked:
                    self._stage(each, staging / "new" / each.name)
            if kept := {name: entry for name, entry in locked.items() if entry}:
                (staging / "new" / LOCK).write_bytes(lock_bytes(kept))
            hand_over(self.project, staging, *staging.rglob("*"))
            with _uninterrupted(), contextlib.ExitStack() as back:
                for each in changes:
                    self._switch(each, staging, back)
                _swap(self.folder / LOCK, staging, back)
                back.pop_all()
                undo.pop_all()
        return rescued

    @contextlib.contextmanager
    def _staging(self, undo: contextlib.ExitStack) -> Iterator[Path]:
        """Beside the skills, so that a rename moves it. A kill leaves it, with the old files."""
        self._make(self.folder, undo)
        with tempfile.TemporaryDirectory(prefix=".install-", dir=self.folder) as name:
            for part in "new", "old":
                Path(name, part).mkdir()
            yield Path(name)

    def _stage(self, change: Change, into: Path) -> None:
        if change.merge:
            shutil.copytree(self.place(change.name), into, symlinks=True)
        for path, file in sorted(change.files.items(), key=lambda pair: pair[1] is not None):
            if destination(into.resolve(), path) is None:  # on a disk that ignores letter case
                raise unsafe(f"{change.name}/{path} would be written through a link")
            if file:
                (into / path).parent.mkdir(parents=True, exist_ok=True)
                write_file(into / path, file.data, executable=file.executable)
            else:
                (into / path).unlink()
                with contextlib.suppress(OSError):
                    os.removedirs((into / path).parent)
                    into.mkdir(parents=True, exist_ok=True)

    def _switch(self, change: Change, staging: Path, undo: contextlib.ExitStack) -> None:
        link, linked = self.link(change.name), self.is_linked(change.name)
        _swap(self.place(change.name), staging, undo)
        if self.project and linked and not change.locked:
            target = link.readlink()
            deactivate(self.project, change.name)
            undo.callback(link.symlink_to, target)
        elif self.project and change.activate and not linked:
            if not link.parent.is_dir():
                # Making that folder must not switch the bundled skills off.
                self._make(link.parent, undo)
                (keep := self.project / KEEP_BUNDLED).write_text(KEEP_BUNDLED_TEXT)
                undo.callback(keep.unlink)
                hand_over(self.project, keep)
            activate(self.project, change.name)
            undo.callback(link.unlink)

    def _make(self, folder: Path, undo: contextlib.ExitStack) -> None:
        if not folder.is_dir():
            self._make(folder.parent, undo)
            folder.mkdir()
            undo.callback(folder.rmdir)
            hand_over(self.project, folder)


@contextlib.contextmanager
def open_shelf(project: Path | None) -> Iterator[Shelf]:
    """One command at a time, so that none overwrites another's entries in the lock file."""
    folder = project / LIBRARY if project else Path(USER_FOLDERS[0]).expanduser()
    if project and not folder.resolve().is_relative_to(project):
        raise ShiftworkError(f"{folder} leads out of the repository", remedy="Remove the link")
    guard = os.open(project or Path.home(), os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)
        yield Shelf(folder, project)
    finally:
        os.close(guard)


def _swap(path: Path, staging: Path, undo: contextlib.ExitStack) -> None:
    """Move `path` aside, and what is staged under its name, if anything, into its place."""
    for source, target in (path, staging / "old" / path.name), (staging / "new" / path.name, path):
        if os.path.lexists(source):
            source.rename(target)
            undo.callback(target.rename, source)


def _rescue(path: Path) -> Path:
    home = state_file("replaced-skills", path.name)
    copy = Path(tempfile.mkdtemp(prefix=f"{path.name}-", dir=home.parent), path.name)
    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, copy, symlinks=True, ignore=shutil.ignore_patterns("node_modules"))
    else:
        shutil.copy2(path, copy, follow_symlinks=False)
    return copy


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
