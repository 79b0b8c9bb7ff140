"""lock.json: where each installed skill came from, and what it held."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from runner.store.formats import VERSION, dump, load
from runner.text import decode

LOCK = "lock.json"


class Locked(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    path: str
    """The skill's place in the package."""
    revision: str | None = None
    pinned: bool = False
    hash: str
    files: dict[str, str]
    """Each file's hash as installed, which tells a local edit from a new version."""


class _Lock(msgspec.Struct):
    version: int = VERSION
    skills: dict[str, Locked] = {}


def digest(data: bytes) -> str:
    """Git may convert a text file's line ends on checkout, and that is nobody's edit."""
    return hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()


def content_hash(files: Mapping[str, str]) -> str:
    listed = "".join(f"{files[path]}  {path}\n" for path in sorted(files))
    return f"sha256:{digest(listed.encode())}"


def read_lock(folder: Path) -> dict[str, Locked]:
    path = folder / LOCK
    text = decode(path.read_bytes(), str(path)) if path.is_file() else ""
    return load(text, _Lock, str(path)).skills if text.strip() else {}


def lock_bytes(skills: Mapping[str, Locked]) -> bytes:
    return dump(_Lock(skills=dict(sorted(skills.items())))).encode()
