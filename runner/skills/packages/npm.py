"""Read an npm registry over HTTP. npm itself is not needed, and no package script runs."""

import base64
import hashlib
import os
import re
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from runner.config.environment import url_credentials
from runner.errors import ShiftworkError
from runner.skills.packages.archive import unpack
from runner.skills.packages.package import Network, Package, too_large
from runner.skills.packages.sources import Npm
from runner.text import listing

T = TypeVar("T")
_MAX_BYTES = 100_000_000
KEYWORD = "pi-package"
_PUBLIC_REGISTRY = "https://registry.npmjs.org/"
_ABBREVIATED = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*"
_SEARCH_SIZE = 100
_SEARCH_CHARACTERS = 64
"""The registry refuses a longer query."""


class _Dist(msgspec.Struct):
    tarball: str
    integrity: str | None = None
    shasum: str | None = None


class _Version(msgspec.Struct):
    dist: _Dist


class _Versions(msgspec.Struct):
    versions: dict[str, msgspec.Raw] = {}
    tags: dict[str, str] = msgspec.field(default_factory=dict, name="dist-tags")


class Listed(msgspec.Struct):
    name: str
    description: str | None = None


class _Match(msgspec.Struct):
    package: Listed


class _Matches(msgspec.Struct):
    objects: list[_Match]


def fetch_npm(origin: Npm, folder: Path, network: Network) -> Package:
    registry = _registry()[0]
    known = _read(_get(registry + quote(origin.name, safe="@"), network, _ABBREVIATED), _Versions)
    wanted = origin.version or "latest"
    version = known.tags.get(wanted, wanted.removeprefix("v"))
    if version not in known.versions:
        raise ShiftworkError(
            f"{origin.name} has no version {wanted}",
            remedy=f"Use one of: {listing([*reversed(known.versions)]) or 'it has none'}",
        )
    dist = _read(known.versions[version], _Version).dist
    # As npm does, since a mirror often leaves the public addresses in its answers.
    url = re.sub(f"^{re.escape(_PUBLIC_REGISTRY)}", lambda _: registry, dist.tarball)
    data = _get(url, network)
    _verify(data, dist)
    root = folder / "package"
    return Package(
        root,
        name=origin.name.rpartition("/")[2],
        link=url_credentials(url)[0],
        revision=version,
        pinned=wanted not in known.tags,
        escaping=unpack(data, root),
    )


def search_npm(query: str, network: Network) -> list[Listed]:
    """Packages that carry the keyword. The registry ranks loosely, so the caller filters."""
    asked = urlencode(
        {"text": f"keywords:{KEYWORD} {query}"[:_SEARCH_CHARACTERS], "size": _SEARCH_SIZE}
    )
    matches = _read(_get(f"{_registry()[0]}-/v1/search?{asked}", network), _Matches)
    return [each.package for each in matches.objects]


def _registry() -> tuple[str, str, str]:
    """(address, user, password)."""
    given = os.environ.get("NPM_CONFIG_REGISTRY") or os.environ.get("npm_config_registry")  # noqa: SIM112
    return url_credentials((given or _PUBLIC_REGISTRY).strip().rstrip("/") + "/")


def _get(url: str, network: Network, accept: str = "*/*") -> bytes:
    import httpx2

    registry, user, password = _registry()
    data = bytearray()
    try:
        with httpx2.stream(
            "GET",
            url,
            headers={"Accept": accept},
            auth=(user, password) if user and url.startswith(registry) else None,
            follow_redirects=True,
            timeout=network.seconds_left,
        ) as answer:
            if answer.status_code != 200:
                raise ShiftworkError(
                    f"The registry answered {answer.status_code} for {url.partition('?')[0]}",
                    remedy="Try again later"
                    if answer.status_code >= 429
                    else "Check the name, and NPM_CONFIG_REGISTRY",
                )
            for chunk in answer.iter_bytes():
                data += chunk
                network.check_time()
                if max(len(data), int(answer.headers.get("Content-Length", 0))) > _MAX_BYTES:
                    raise too_large(f"{_MAX_BYTES // 10**6} MB as a download")
    except httpx2.TimeoutException:
        raise network.too_slow() from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ShiftworkError(
            f"Cannot read {url.partition('?')[0]}: {error}",
            remedy="Check the network, and NPM_CONFIG_REGISTRY",
        ) from None
    return bytes(data)


def _read(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ShiftworkError(
            f"{_registry()[0]} does not answer as an npm registry does: {error}",
            remedy="Check NPM_CONFIG_REGISTRY",
        ) from None


def _verify(data: bytes, dist: _Dist) -> None:
    """By the strongest hash that the registry gives. Old packages have only a SHA-1."""
    given = [each.partition("?")[0] for each in (dist.integrity or "").split()]
    for name in "sha512", "sha384", "sha256", "sha1":
        if expected := [each for each in given if each.startswith(f"{name}-")]:
            digest = base64.b64encode(hashlib.new(name, data).digest()).decode()
            matches = f"{name}-{digest}" in expected
            break
    else:
        matches = hashlib.sha1(data).hexdigest() == (dist.shasum or "").lower()
    if not matches:
        raise ShiftworkError(
            "The download does not match the registry's integrity hash",
            remedy="Try again; if it persists, don't trust that registry",
        )
