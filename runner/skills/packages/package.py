"""A stranger's files in a scratch folder, and the limits on getting them there."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.errors import ShiftworkError

MAX_BYTES = 200_000_000
MAX_FILES = 50_000
MAX_DEPTH = 40


@dataclass(frozen=True, slots=True)
class Package:
    root: Path
    name: str
    """For a skill at the root that gives itself none."""
    link: str
    revision: str | None = None
    pinned: bool = False
    escaping: Sequence[str] = ()
    """Links that led out of the package, and were not made."""
    fill: Callable[[Sequence[str]], None] = lambda _: None
    """Fetch all that is under these paths. Until then, only what describes skills may be here."""


@dataclass(frozen=True, slots=True)
class Network:
    """How to reach sources, and for how long."""

    token_for: Callable[[str], str | None]
    timeout_s: float
    started: float

    @property
    def seconds_left(self) -> float:
        return max(0.001, self.started + self.timeout_s - time.monotonic())

    def check_time(self) -> None:
        if time.monotonic() >= self.started + self.timeout_s:
            raise self.too_slow()

    def too_slow(self) -> ShiftworkError:
        return ShiftworkError(
            f"No answer in {self.timeout_s:g} s", remedy="Try again, or raise --timeout"
        )


class Allowance:
    """Counts what a package unpacks to, and refuses it once that is too much."""

    def __init__(self) -> None:
        self._bytes = self._files = 0

    def spend(self, size: int, files: int = 1) -> None:
        self._bytes += size
        self._files += files
        if self._bytes > MAX_BYTES or self._files > MAX_FILES:
            raise too_large()


def too_large(size: str = f"{MAX_BYTES // 10**6} MB or {MAX_FILES:,} files") -> ShiftworkError:
    return ShiftworkError(
        f"The package is over {size}", remedy="Copy the skill that you want into skills/ by hand"
    )


def unsafe(problem: str) -> ShiftworkError:
    return ShiftworkError(
        f"The package is unsafe: {problem}", remedy="Nothing was installed. Tell its author"
    )


def is_wanted(path: str) -> bool:
    """Refuses a path that escapes. A `.git` is left out, since git runs what its config says."""
    parts = path.lower().split("/")
    if {"", ".", ".."} & set(parts) or "\0" in path:
        raise unsafe(f"the path {path!r} leads out of it")
    if len(parts) > MAX_DEPTH:
        raise unsafe(f"it has folders over {MAX_DEPTH} deep")
    return not {".git", "node_modules"} & set(parts)


def lay_out(root: Path, files: Iterable[str], links: Mapping[str, str]) -> list[str]:
    """Make the folders, then the links, so that nothing is ever written through a link.

    Returns the links that lead out of `root`, which are taken away again.
    """
    try:
        for folder in {root, *((root / path).parent for path in (*files, *links))}:
            folder.mkdir(parents=True, exist_ok=True)
        for path, target in links.items():
            (root / path).symlink_to(target)
    except (FileExistsError, ValueError):
        raise unsafe("one of its links is malformed, or is also a folder") from None
    escaping = [path for path in links if destination(root, path) is None]
    for path in escaping:
        (root / path).unlink()
    return escaping


def destination(root: Path, path: str) -> str | None:
    """Where a path leads once its links are followed. None if that is outside `root`."""
    real = Path(os.path.realpath(root / path))
    return "/".join(real.relative_to(root).parts) if real.is_relative_to(root) else None


def write_file(path: Path, data: bytes, *, executable: bool) -> None:
    """Never through a link, and with no mode bit of the package's but the executable one."""
    path.unlink(missing_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(path, flags, 0o777 if executable else 0o666), "wb") as file:
        file.write(data)
