"""Compose the SKILL.md of a skill that a job has learned."""

import json

from runner.errors import ShiftworkError
from runner.skills.activation import slug
from runner.skills.digest import DIGEST_SKILL
from runner.skills.frontmatter import MAX_DESCRIPTION_CHARACTERS, Reading, parse_yaml, read_skill
from runner.skills.validation import field_error
from runner.text import encodable, without_controls

MAX_BODY_BYTES = 200_000


def checked_name(name: str) -> str:
    if not (valid := slug(name)) or valid in ("active", DIGEST_SKILL):
        raise ShiftworkError(
            f"{name[:80]!r} cannot be a skill's name", remedy="Use another, of a-z, 0-9 and hyphens"
        )
    return valid


def _clean(text: str) -> str:
    return without_controls(encodable(text)).replace("\r\n", "\n")


def _dump(name: str, value: object) -> str:
    import yaml

    return yaml.safe_dump({name: value}, allow_unicode=True, width=1 << 20).rstrip("\n")


def compose(name: str, description: str, body: str, old: Reading | None) -> bytes:
    """A file that passes validation, with the other fields of `old` that do."""
    description, body = " ".join(_clean(description).split()), _clean(body).strip("\n")
    if body.startswith("---\n") and (own := read_skill(body.encode(), name, name)).text("name"):
        body = own.body
    if not description or not body.strip():
        raise ShiftworkError("The description or the body is blank", remedy="Give both")
    if len(description) > MAX_DESCRIPTION_CHARACTERS:
        problem = f"The description is over {MAX_DESCRIPTION_CHARACTERS:,} characters"
        raise ShiftworkError(problem, remedy="Use one sentence")
    if len(body.encode()) > MAX_BODY_BYTES:
        problem = f"The body is over {MAX_BODY_BYTES:,} bytes"
        raise ShiftworkError(problem, remedy="Move detail into files in the skill's folder")
    lines = [_dump("name", name), _dump("description", description)]
    if old:
        kept = (_kept(old, key) for key in old.fields if key not in ("name", "description"))
        lines += filter(None, kept)
    return "\n".join(["---", *lines, "---", "", body, ""]).encode()


def _kept(old: Reading, key: str) -> str | None:
    """The field as it was written if that is sound, and else as it was understood."""
    value, written = old.fields[key], old.written.get(key)
    if key == "platforms":
        platforms = [each.lower().replace("macos", "darwin") for each in old.items(key)]
        line = f"{key}: {json.dumps(platforms)}"
    elif key == "read_files" and isinstance(value, str):
        line = _dump(key, old.items(key))
    elif written and isinstance(parse_yaml(f"{key}:{written.text}\n"), dict):
        line = f"{key}:{written.text}"
    else:
        line = _dump(key, value)
    alone = read_skill(f"---\n{line}\n---\n".encode(), key, key)
    return line if key in alone.fields and not field_error(alone, key) else None
