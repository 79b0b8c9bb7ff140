"""The `skill_save` tool. It writes into the work tree, so a skill arrives on the job's branch."""

from dataclasses import replace
from functools import partial

from msgspec import Struct

from runner.agent.tools import files
from runner.agent.tools.base import Context, Output, Tool, ToolError
from runner.agent.tools.skills import Shelf
from runner.errors import ShiftworkError
from runner.sandbox.base import Command, capture, script
from runner.skills.activation import ACTIVE, KEEP_BUNDLED, KEEP_BUNDLED_TEXT, LIBRARY, slug
from runner.skills.frontmatter import Reading, read_skill
from runner.skills.placement import Placed
from runner.skills.saving import checked_name, compose
from runner.skills.scan import Skill
from runner.skills.trees import Tree
from runner.store.files import MAX_FILE_BYTES

# NAME > the folder to write to, and then the SKILL.md that it holds, if any
_LOCATE = f"""
folder={LIBRARY}/$1
[ -L "{ACTIVE}/$1" ] || [ ! -d "{ACTIVE}/$1" ] || folder={ACTIVE}/$1
if [ -d "$folder" ] && ! ls "$folder" | grep -qix skill.md &&
  [ "$(find "$folder/" -maxdepth 6 -iname skill.md -print -quit)" ]; then
  echo "$folder holds other skills, which one of its own would hide. Choose another name."
  exit 1
fi
echo "$folder"
for file in "$folder"/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]; do [ ! -f "$file" ] || echo "$file"; done
"""
# NAME FOLDER FOLDER_TO_COPY OLD_LINK < SKILL.md > the paths that git ignores
_SAVE = f"""
set -e -o pipefail
for path in "$2" {ACTIVE}; do
  [[ $(realpath -m "$path") == "$(pwd -P)"/* ]] || {{ echo "$path leaves the work tree"; exit 1; }}
done
mkdir -p "$2"
[ -z "$3" ] || tar -c -C "$3" --exclude=node_modules . | tar -x --skip-old-files -C "$2"
rm -f "$2"/[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]
cat >"$2/SKILL.md"
if [ ! -d {ACTIVE} ]; then
  mkdir {ACTIVE}
  printf %s '{KEEP_BUNDLED_TEXT}' >{KEEP_BUNDLED}
fi
[ ! -L "$4" ] || rm "$4"
[ "$2" -ef "{ACTIVE}/$1" ] || ln -sfrT "$2" "{ACTIVE}/$1"
git check-ignore "$2/SKILL.md" "{ACTIVE}/$1" 2>/dev/null || true
"""


class _Arguments(Struct):
    name: str
    description: str
    body: str
    overwrite: bool = False


def _run(context: Context, text: str, *arguments: str, stdin: bytes | None = None) -> list[str]:
    argv = script(text, *arguments)
    command = Command(argv, context.limits.command_seconds, stdin, merge_stderr=True)
    outcome, output = capture(context.sandbox, command)
    said = output.decode(errors="replace")
    if not outcome.ok:
        raise ToolError(f"The skill was not saved: {said[-500:]}{outcome.stderr}")
    return said.splitlines()


def _old_reading(context: Context, present: list[str], known: Placed | None) -> Reading | None:
    if present:
        return read_skill(files.fetch(context, present[0], MAX_FILE_BYTES).data, "", present[0])
    return known.skill.reading if known else None


def _save(shelf: Shelf, project: Tree, context: Context, arguments: _Arguments) -> Output:
    try:
        name = checked_name(arguments.name)
        folder, *present = _run(context, _LOCATE, name)
        known = shelf.find(arguments.name) or shelf.find(name)
        if (present or known) and not arguments.overwrite:
            raise ToolError(
                f"The skill {name} exists, at {known.location if known else folder}. Read it, "
                "merge your text into it, and save that with overwrite: true."
            )
        source = known.absolute(context.sandbox.layout) if known else ""
        body = arguments.body
        # What the model was shown had this sandbox's paths in place of the placeholder.
        for path in (source, known.on_shelf, f"$HOME{known.on_shelf[1:]}") if known else ():
            body = body.replace(f"{path}/", "{baseDir}/")
        data = compose(name, arguments.description, body, _old_reading(context, present, known))
    except ShiftworkError as error:
        raise ToolError(str(error)) from None
    old = known.skill if known else None
    to_copy = source if old and not old.bare and not present else ""
    same_name = old and slug(old.name) == name
    old_link = old.folder if old and same_name and old.folder.startswith(f"{ACTIVE}/") else ""
    ignored = _run(context, _SAVE, name, folder, to_copy, old_link, stdin=data)

    path = f"{ACTIVE}/{name}/SKILL.md"
    reading = read_skill(data, name, path)
    skill = Skill(reading, project, path, folder, ("SKILL.md",), "project")
    if old and not old.bare:
        skill = replace(old, reading=reading, path=path, source="project")
    shelf.add(Placed(skill, name, in_work_tree=True))
    renamed = f" under the name {name}" if name != arguments.name else ""
    if ignored:
        return Output(f"Saved{renamed}, but git ignores {ignored[0]}, so it will be lost.", True)
    return Output(f"Saved {folder}/SKILL.md{renamed}. Later jobs get it once this one is merged.")


def skill_save(shelf: Shelf, project: Tree) -> Tool[_Arguments]:
    description = "Save a procedure for later jobs. description: one sentence on when to use it."
    return Tool("skill_save", description, _Arguments, partial(_save, shelf, project))
