"""Give a job its skills: their dependencies, their part of the prompt, and their tools."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runner.agent.prompt import system_prompt
from runner.agent.tools.base import Context, Tool
from runner.job.shift import Shift
from runner.sandbox.base import Opener
from runner.skills.dependencies import install_dependencies
from runner.skills.discovery import find_skills


@dataclass(frozen=True, slots=True)
class Skillset:
    system_prompt: str
    request: str
    """With a skill that its first line invokes written out."""
    tools: Sequence[Tool[Any]]
    failures: Sequence[str]
    """Of installs. The user has been told, and the model will be."""


def equip(shift: Shift, context: Context, request: str, open_sandbox: Opener) -> Skillset:
    """`open_sandbox` makes further sandboxes, apart from the job's and with no secret at all."""
    journal, policy = shift.journal, shift.job.files(shift.lease.state.policy)
    skills = find_skills(policy, shift.settings.skills, journal.warn)
    failures = list(install_dependencies(skills, context.sandbox, context.halt, journal.note))
    for failure in failures:
        journal.warn(failure)
    return Skillset(system_prompt(policy, skills), request, (), failures)
