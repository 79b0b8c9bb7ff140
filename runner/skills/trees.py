"""The two places that skills are read from: a commit, and this machine's disk."""

import errno
import io
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Literal, NamedTuple, Protocol

from runner.errors import ShiftworkError
from runner.store.files import MAX_FILE_BYTES, BrokenLinkError, Files
from runner.store.repo import EXECUTABLE, FOLDER, LINK, SUBMODULE, Repo

_MAX_PREFETCH_BYTES = 32_000_000
_SCANNED = ("SKILL.md", ".py")


class Node(NamedTuple):
    path: str
    """With no links in it."""
    kind: Literal["folder", "file", "other"]
    executable: bool = False


class Tree(Protocol):
    """Paths have forward slashes, and links in them are followed."""

    def locate(self, path: str) -> Node | None:
        """None if nothing is there. Raises BrokenLinkError for a link that can't be followed."""

    def names(self, path: str) -> list[str]:
        """What a folder holds, sorted. Nothing, if it is no folder."""

    def read(self, path: str) -> bytes | None:
        """None if it is no file. Raises ShiftworkError if it is large or unreadable."""

    def chunks(self, node: Node) -> Iterator[bytes]:
        """A file of any size."""


class _Prefetched(Repo):
    """A view of a repository that has some of its objects in memory."""

    def __init__(self, repo: Repo, objects: Mapping[str, bytes]) -> None:
        vars(self).update(vars(repo))
        self._repo = repo
        self._objects = objects

    def chunks(self, object_id: str) -> Iterator[bytes]:
        data = self._objects.get(object_id)
        return self._repo.chunks(object_id) if data is None else iter([data])


def prefetched(files: Files, folders: Sequence[str]) -> Files:
    """Read what a scan of these top-level folders needs in one go, not in a round trip each."""
    if not (folders := [each for each in files.names("") if each in folders]):
        return files
    git, wanted, objects = files.repo.git, {}, {}
    for row in os.fsdecode(git.run("ls-tree", "-rtz", files.tree, *folders)).split("\0")[:-1]:
        mode, kind, object_id, path = row.split(maxsplit=3)
        if kind == "tree" or mode == LINK or (kind == "blob" and path.endswith(_SCANNED)):
            wanted[object_id] = f"{object_id}\n"
    with tempfile.TemporaryFile() as request:
        request.write("".join(wanted.values()).encode())
        request.seek(0)
        arguments = "cat-file", "--batch=%(objectsize)", "--buffer"
        with git.start(*arguments, stdin=request, stdout=PIPE, stderr=DEVNULL) as reader:
            assert reader.stdout
            answer = io.BytesIO(reader.stdout.read(_MAX_PREFETCH_BYTES))
    for object_id in wanted:
        size = answer.readline().strip()
        if not size.isdigit() or len(data := answer.read(int(size) + 1)) <= int(size):
            break  # the rest is read when it is needed
        objects[object_id] = data[:-1]
    return Files(_Prefetched(files.repo, objects), files.tree)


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
        if not (node := self._of_kind(path, "file")):
            return None
        data = b""
        for chunk in self.chunks(node):
            if len(data := data + chunk) > MAX_FILE_BYTES:
                problem = f"{path} is over {MAX_FILE_BYTES:,} bytes"
                raise ShiftworkError(problem, remedy="Make it smaller")
        return data

    def chunks(self, node: Node) -> Iterator[bytes]:
        try:
            with open(self._root + node.path, "rb", buffering=0) as file:
                while chunk := file.read(1 << 16):
                    yield chunk
        except OSError as error:
            raise _unreadable(node.path, error) from None


def _unreadable(path: str, error: OSError) -> ShiftworkError:
    return ShiftworkError(f"Cannot read {path}: {error.strerror}", remedy="Check its permissions")
