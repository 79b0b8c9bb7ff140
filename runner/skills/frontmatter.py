"""Read a SKILL.md leniently: a third of real ones break a rule, and all should load."""

import re
from dataclasses import dataclass
from typing import Any

from runner.text import decode

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(?P<fields>.*?)^---[ \t]*$\n?(?P<body>.*)", re.S | re.M)
_UNCLOSED = re.compile(r"\s*---[ \t]*\n(?P<fields>.*?)(?:\n\n|\Z)(?P<body>.*)", re.S)
_FIELD = re.compile(r"^(name|description)[ \t]*:(.*(?:\n[ \t]+.*)*)", re.M | re.I)


@dataclass(frozen=True, slots=True)
class Reading:
    name: str
    description: str
    """Empty if the file is no skill."""
    faults: tuple[str, ...]


def read_skill(data: bytes, folder_name: str, source: str) -> Reading:
    text = decode(data, source, errors="replace")
    if not text.strip():
        return Reading(folder_name, "", ("it is empty",))
    if re.fullmatch(r"\S*/\S*", text.strip()):
        return Reading(folder_name, "", ("it holds only a path, where a link was meant",))
    faults = []
    fields: dict[str, Any] = {}
    if not (match := _FRONTMATTER.match(text)):
        match = _UNCLOSED.match(text)
        faults.append("its frontmatter has no closing ---" if match else "it has no frontmatter")
    if match:
        text = match["body"]
        if (parsed := _parse(match["fields"])) is None:
            faults.append("its frontmatter is not valid YAML; put quotes around values with `: `")
            parsed = {name: value.strip(" \"'") for name, value in _FIELD.findall(match["fields"])}
        fields = {name.lower(): value for name, value in parsed.items()}
    name, description = (_words(fields.get(each)) for each in ("name", "description"))
    if not description:
        prose = re.sub(r"(?m)^#.*$", "\n", text).strip()
        description = _words(prose.partition("\n\n")[0]) or name or folder_name
        faults.append("it has no description, so its first paragraph is used")
    return Reading(name or folder_name, description, tuple(faults))


def _words(value: object) -> str:
    return " ".join(value.split()) if isinstance(value, str) else ""


def _parse(text: str) -> dict[str, Any] | None:
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None
