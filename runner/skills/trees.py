"""The two places that skills are read from: a commit, and this machine's disk."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from runner.errors import ShiftworkError
from runner.store.files import BrokenLinkError, Files, Readable, read_whole
from runner.store.repo import EXECUTABLE, FOLDER, LINK, SUBMODULE

_SCANNED = ("SKILL.md", ".py")


class Node(NamedTuple):
    path: str
    """With no links in it."""
    kind: Literal["folder", "file", "other"]
    executable: bool = False


class Tree(Readable, Protocol):
    """Paths have forward slashes, and links in them are followed."""

    def locate(self, path: str) -> Node | None:
        """None if nothing is there. Raises BrokenLinkError for a link that can't be followed."""

    def chunks(self, node: Node) -> Iterator[bytes]:
        """A file of any size."""


def prefetch(files: Files, folders: Sequence[str]) -> None:
    """Have at hand what a scan of these top-level folders will read."""
    if present := [each for each in files.names("") if each in folders]:
        listed = files.repo.git.text("ls-tree", "-rtz", files.tree, *present).split("\0")[:-1]
        files.repo.prefetch(
            object_id
            for mode, kind, object_id, path in (row.split(maxsplit=3) for row in listed)
            if kind == "tree" or mode == LINK or (kind == "blob" and path.endswith(_SCANNED))
        )


class GitTree:
    """Paths are relative to the commit's root, and no link leads out of it."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def locate(self, path: str) -> Node | None:
        if not (found := self.files.resolve(path)):
            return None
        real, entry = found
        if entry.mode == SUBMODULE:
            raise BrokenLinkError("it is a git submodule, whose files are not in the commit")
        return Node(real, "folder" if entry.mode == FOLDER else "file", entry.mode == EXECUTABLE)

    def names(self, path: str) -> list[str]:
        return self.files.names(path)

    def read(self, path: str) -> bytes | None:
        return self.files.read(path)

    def chunks(self, node: Node) -> Iterator[bytes]:
        entry = self.files.entry(node.path)
        assert entry
        return self.files.repo.chunks(entry.id)


class DiskTree:
    """With a `root`, it acts like a commit of that folder. Without, paths are absolute."""

    def __init__(self, root: Path | None = None) -> None:
        self._root = os.path.join(root.resolve(), "") if root else ""
        self._found: dict[str, Node | None] = {"": Node("", "folder"), "/": Node("/", "folder")}

    def locate(self, path: str) -> Node | None:
        if path not in self._found:
            parent, name = os.path.split(path)
            above = self.locate(parent) if parent != path else None
            self._found[path] = above and self._step(os.path.join(above.path, name))
        return self._found[path]

    def _step(self, path: str) -> Node | None:
        full = self._root + path
        try:
            mode = os.lstat(full).st_mode
        except PermissionError:
            raise BrokenLinkError("you have no permission to read it") from None
        except (OSError, ValueError):
            return None
        if stat.S_ISLNK(mode) or os.path.basename(path) in ("", ".", ".."):
            return self._follow(full, os.readlink(full) if stat.S_ISLNK(mode) else "")
        if stat.S_ISDIR(mode):
            return Node(path, "folder")
        return Node(path, "file" if stat.S_ISREG(mode) else "other", bool(mode & stat.S_IXUSR))

    def _follow(self, full: str, target: str) -> Node | None:
        real = os.path.realpath(full)
        if self._root and (target.startswith("/") or not f"{real}/".startswith(self._root)):
            raise BrokenLinkError("it leads out of the repository")
        try:
            os.stat(full)
        except OSError as error:
            looped = error.errno == errno.ELOOP
            why = "its links form a loop" if looped else "it links to something that is missing"
            raise BrokenLinkError(why) from None
        return self.locate(real[len(self._root) :])

    def _of_kind(self, path: str, kind: str) -> Node | None:
        try:
            node = self.locate(path)
        except BrokenLinkError:
            return None
        return node if node and node.kind == kind else None

    def names(self, path: str) -> list[str]:
        node = self._of_kind(path, "folder")
        try:
            return sorted(os.listdir(self._root + node.path)) if node else []
        except OSError as error:
            raise _unreadable(path, error) from None

    def read(self, path: str) -> bytes | None:
        node = self._of_kind(path, "file")
        return read_whole(self.chunks(node), path) if node else None

    def chunks(self, node: Node) -> Iterator[bytes]:
        try:
            with open(self._root + node.path, "rb", buffering=0) as file:
                while chunk := file.read(1 << 16):
                    yield chunk
        except OSError as error:
            raise _unreadable(node.path, error) from None


def _unreadable(path: str, error: OSError) -> ShiftworkError:
    return ShiftworkError(f"Cannot read {path}: {error.strerror}", remedy="Check its permissions")
