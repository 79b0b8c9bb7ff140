"""Unpack an npm tarball."""

import gzip
import io
import posixpath
import tarfile
import tempfile
import zlib
from pathlib import Path

from runner.errors import ShiftworkError
from runner.skills.packages.package import Allowance, is_wanted, lay_out, unsafe, write_file


def unpack(data: bytes, root: Path) -> list[str]:
    """Returns the links that were left out because they escape."""
    try:
        # Inflated first, under the limit, because tarfile reads a header of any size whole.
        with tempfile.TemporaryFile(dir=root.parent) as plain:
            inflated, allowance = gzip.GzipFile(fileobj=io.BytesIO(data)), Allowance()
            while chunk := inflated.read(1 << 20):
                allowance.spend(plain.write(chunk), files=0)
            plain.seek(0)
            with tarfile.open(fileobj=plain, mode="r:") as archive:
                return _extract(archive, root)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ShiftworkError(
            f"The package's archive is damaged: {error}", remedy="Try another version"
        ) from None


def _extract(archive: tarfile.TarFile, root: Path) -> list[str]:
    files, links, allowance = {}, {}, Allowance()
    for member in archive:
        allowance.spend(member.size)
        if member.isdir() or not (path := _inner(member.name)) or not is_wanted(path):
            continue
        if member.isfile():
            files[path] = member
        elif member.issym():
            links[path] = member.linkname
        elif member.islnk():
            target = _inner(member.linkname)
            links[path] = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{path}"))
        else:
            raise unsafe(f"{path} is a device or a pipe")
    escaping = lay_out(root, files, links)
    for path, member in files.items():
        if content := archive.extractfile(member):
            write_file(root / path, content.read(), executable=bool(member.mode & 0o100))
    return escaping


def _inner(name: str) -> str:
    """Without the one folder, usually `package`, that npm wraps everything in."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise unsafe(f"the path {name!r} leads out of it")
    return "/".join(parts[1:])
