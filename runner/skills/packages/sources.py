"""Read the text that says where a skill comes from."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from runner.config.environment import url_credentials
from runner.errors import ShiftworkError
from runner.text import nearest

BUILT_IN = {
    "edgecrab": "git:github.com/raphaelmansuy/edgecrab",
    "hermes-agent": "git:github.com/NousResearch/hermes-agent",
    "pi-skills": "git:github.com/badlogic/pi-skills",
}
_FORMS = (
    "Use npm:PACKAGE, git:HOST/OWNER/REPO, git:/PATH, an https:// or ssh:// URL, "
    "OWNER/REPO/FOLDER, SOURCE:FOLDER, official/NAME or ./PATH"
)
_NPM = re.compile(r"(?P<name>(?:@\w[\w.~-]*/)?\w[\w.~-]*)(?:@(?P<version>\w[\w.+-]*))?", re.ASCII)
# Every part starts with a letter or a digit, so neither git nor ssh can take one for an option,
# and no form has room for `transport::`.
_HOST = r"\w[\w.-]*"
_GIT = re.compile(
    rf"(?P<site>https?://(?:[^/\s]*@)?{_HOST}(?::\d+)?/"
    rf"|ssh://(?:{_HOST}@)?{_HOST}(?::\d+)?/"
    rf"|file:///"
    rf"|{_HOST}@{_HOST}:/?"
    rf"|(?P<bare>{_HOST}(?:\.\w+(?::\d+)?|:\d+)/))"
    r"(?P<path>[\w~][\w.~%+/-]*)(?:[@#](?P<ref>\w[\w.+/@-]*))?",
    re.ASCII,
)
_GITHUB_PAGE = re.compile(r"(?P<name>[^/]+/[^/]+)/(?:tree|blob)/(?P<ref>\w[^/]*)/?(?P<folder>.*)")
_SHORTHAND = re.compile(r"(?P<name>\w[\w-]*/[\w.-]+)(?:/(?P<folder>[^@]*))?(?P<ref>@.+)?", re.ASCII)
_GITHUB = "https://github.com/"


@dataclass(frozen=True, slots=True)
class Npm:
    name: str
    version: str | None = None
    """A version, or a tag such as `next`."""

    def __str__(self) -> str:
        return f"npm:{self.name}" + (f"@{self.version}" if self.version else "")


@dataclass(frozen=True, slots=True)
class Repository:
    url: str
    ref: str | None = None

    @property
    def public_url(self) -> str:
        return url_credentials(self.url)[0]

    def __str__(self) -> str:
        return f"git:{self.public_url}" + (f"@{self.ref}" if self.ref else "")


@dataclass(frozen=True, slots=True)
class Bundled:
    def __str__(self) -> str:
        return "official"


@dataclass(frozen=True, slots=True)
class Local:
    path: Path

    def __str__(self) -> str:
        return f"./{self.path.name}"  # the rest of the path means nothing on another machine


Origin = Npm | Repository | Bundled | Local


@dataclass(frozen=True, slots=True)
class Source:
    origin: Origin
    folders: tuple[str, ...] = ()
    """Where in the package to look: the first of these that exists. With none, all of it."""


def parse_source(text: str, named: Mapping[str, str]) -> Source:
    text = text.strip()
    prefix, colon, rest = text.partition(":")
    first, _, name = text.partition("/")
    if first in (".", "..", "~") or text.startswith("/"):
        return Source(Local(Path(os.path.abspath(os.path.expanduser(text)))))
    if first == "official":
        return Source(Bundled(), _folders(name, text))
    if colon and prefix.lower() == "npm":
        return Source(_npm(rest.strip()))
    if colon and prefix.lower() == "git":
        return _repository(_path_as_url(rest.strip()))
    if rest.startswith("//") or (colon and "@" in prefix):
        return _repository(text)
    if colon and prefix in named:
        return _within(prefix, rest, named)
    if not colon and os.path.exists(text):
        remedy = f"Write ./{text} for the one here, or a full URL for a repository"
        raise _not_a_source(text, remedy)
    if not colon and (match := _SHORTHAND.fullmatch(text)):
        whole = _repository(f"{_GITHUB}{match['name']}{match['ref'] or ''}")
        return replace(whole, folders=_folders(match["folder"] or "", text))
    if _GIT.fullmatch(text):
        return _repository(text)
    near = nearest(prefix, named) if colon else None
    raise _not_a_source(text, f"Did you mean {near}:{rest}?" if near else _FORMS)


def _path_as_url(text: str) -> str:
    if not text.startswith(("/", "./", "../", "~/")):
        return text
    path, at, ref = text.partition("@")
    return Path(path).expanduser().resolve().as_uri() + at + ref


def _not_a_source(text: str, remedy: str) -> ShiftworkError:
    shown = re.sub(r"(?<=://)[^/]*@", "", text)
    return ShiftworkError(f"{shown!r} is not a source of skills", remedy=remedy)


def _npm(text: str) -> Npm:
    if not (match := _NPM.fullmatch(text)):
        raise _not_a_source(
            f"npm:{text}", "Use npm:NAME or npm:@SCOPE/NAME, with an exact @VERSION or none"
        )
    return Npm(match["name"], match["version"])


def _repository(text: str) -> Source:
    if not (match := _GIT.fullmatch(text)):
        raise _not_a_source(text, _FORMS)
    site = f"https://{match['site']}" if match["bare"] else match["site"]
    path = match["path"].rstrip("/")
    if site == _GITHUB and (page := _GITHUB_PAGE.fullmatch(path)):
        return Source(Repository(site + page["name"], page["ref"]), _folders(page["folder"], text))
    return Source(Repository(site + path, match["ref"]))


def _within(name: str, folder: str, named: Mapping[str, str]) -> Source:
    whole = parse_source(named[name], {})
    if not isinstance(whole.origin, Npm | Repository):
        raise ShiftworkError(
            f"skills.sources.{name} is neither a git: nor an npm: source",
            remedy="Write git:/PATH for a repository here, or put a folder in skills.external_dirs",
        )
    if not (inner := _folders(folder, f"{name}:{folder}")):
        return whole
    base = "".join(f"{each}/" for each in whole.folders)
    return replace(whole, folders=(f"{base}skills/{inner[0]}", base + inner[0]))


def _folders(folder: str, text: str) -> tuple[str, ...]:
    parts = [part for part in folder.strip().split("/") if part not in ("", ".")]
    if ".." in parts:
        raise _not_a_source(text, "Name a folder inside the package, without `..`")
    if parts and parts[-1].lower() == "skill.md":
        parts.pop()
    return ("/".join(parts),) if parts else ()
