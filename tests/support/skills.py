"""Skills for tests, as mappings of files."""

from tests.support.lab import Link, Repository


def skill_md(name, description=None, body="Do it.", **fields):
    extra = "".join(f"{key}: {value}\n" for key, value in fields.items())
    return f"---\nname: {name}\ndescription: {description or f'Does {name}.'}\n{extra}---\n{body}\n"


def active(name, text=None, files=None):
    """In skills/, with its link."""
    own = {"SKILL.md": skill_md(name) if text is None else text, **(files or {})}
    placed = {f"skills/{name}/{path}": content for path, content in own.items()}
    return placed | {f"skills/active/{name}": Link(f"../{name}")}


def put(folder, files):
    Repository(folder, {}).write(files)


def listed(lab, *flags, **options):
    return lab.shiftwork("skills", "list", "--json", *flags, **options).json


def results(lab):
    return lab.model.turns[-1].results


def tool_names(lab):
    return {tool["name"] for tool in lab.model.turns[-1].body["tools"]}
