"""Install what the active skills need, in the sandbox."""

from collections.abc import Callable, Iterator, Sequence

from runner.halt import Halt
from runner.sandbox.base import Command, Sandbox, capture, script
from runner.skills.discovery import Skill
from runner.text import tail_of, without_controls

_TIMEOUT_S = 600
_OUTPUT_BYTES = 1_000
_MAX_OUTPUT_BYTES = 20_000_000
_NPM = """
if [ -f package-lock.json ] && npm ci --no-audit --no-fund; then exit; fi
npm install --no-audit --no-fund --no-package-lock
"""
_PIP = """
for file in requirements.txt scripts/requirements.txt; do
  [ -f "$file" ] || continue
  [ -d "$1" ] || python3 -m venv --system-site-packages "$1" || exit
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$file" || exit
done
"""


def install_dependencies(
    skills: Sequence[Skill], sandbox: Sandbox, halt: Halt, note: Callable[[str], None]
) -> Iterator[str]:
    """Yield a report of each install that failed."""
    venv = f"{sandbox.layout.home}/.skills-venv"
    for skill in skills:
        installs = [script(_NPM)] if "package.json" in skill.files else []
        if {"requirements.txt", "scripts"} & set(skill.files):
            installs.append(script(_PIP, venv))
            if venv not in sandbox.env["PATH"]:
                sandbox.env["PATH"] = f"{venv}/bin:{sandbox.env['PATH']}"
        for argv in installs:
            note(f"Installing the dependencies of the skill {skill.name}")
            command = Command(
                argv,
                _TIMEOUT_S,
                cwd=f"{sandbox.layout.work}/{skill.folder}",
                merge_stderr=True,
                max_output_bytes=_MAX_OUTPUT_BYTES,
            )
            outcome, output = capture(sandbox, command, halt)
            halt.check()
            if not outcome.ok:
                said = without_controls(output.decode(errors="replace") + outcome.stderr).strip()
                yield (
                    f"The dependencies of the skill {skill.name} failed to install:\n"
                    f"{tail_of(said, _OUTPUT_BYTES)}"
                )
