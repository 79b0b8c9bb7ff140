"""Which commit rules a job, and the settings that follow from it."""

from collections.abc import Callable, Sequence

from runner.agent.files import find_agent_file
from runner.config.environment import Environment
from runner.config.layers import Layer, environment_layer, parse_yaml, stacked
from runner.config.settings import Settings
from runner.extensions import grants, python
from runner.job.screen import protected_spec
from runner.models.pi import pi_layer
from runner.skills.discovery import outside_folders
from runner.store.files import Files, Readable
from runner.store.names import BRANCHES, folder_of
from runner.store.remote import Remote

Approver = Callable[[Sequence[str]], None]
"""Raises unless the user agrees to each of these."""


def base_of(remote: Remote, job_id: str, request: str) -> str:
    """The commit that the job was made from: the one under those that add only its request."""
    repo, commit = remote.repo, remote.repo.commit_of(request)
    if len(commit.parents) != 1:
        return request
    remote.require(commit.parents[0])
    changes = repo.changes(repo.tree_of(commit.parents[0]), commit.tree)
    only_request = changes and all(
        each.path.startswith(f"{folder_of(job_id)}/") for each in changes
    )
    return commit.parents[0] if only_request else request


def policy_of(remote: Remote, job_id: str, base: str) -> str:
    """The base, unless that is another job's unmerged work: no job writes the next one's rules."""
    tips = [ref for ref, commit in remote.refs("refs/heads/*").items() if commit == base]
    others = [ref for ref in tips if ref != BRANCHES + job_id]
    by_job = "\nShiftwork-Job: " in remote.repo.commit_of(base).message
    if (others or by_job) and all(ref.startswith(BRANCHES) for ref in others):
        return remote.default_tip() or base
    return base


def load_settings(files: Readable | None, env: Environment, *layers: Layer) -> Settings:
    """config.yaml, under the environment, under `layers`."""
    file = find_agent_file(files, "config.yaml", "config.yml") if files else None
    layers = (parse_yaml(file.text, file.path) if file else {}, environment_layer(env), *layers)
    settings = stacked(*layers, pi_layer(files, stacked(*layers).model))
    if settings.protected:
        protected_spec(settings)  # a bad pattern is an error now, not when the work is done
    return settings


def needing_approval(settings: Settings, files: Files | None = None) -> list[str]:
    """What a stranger's repository could use to reach beyond the sandbox."""
    choices = settings.model, settings.model.fallback
    return [
        *(python.approval_requests(files) if files else ()),
        *grants.approval_requests(settings.mcp),
        *(f"send your model key to {each.base_url}" for each in choices if each and each.base_url),
        *(f"show the model your folder {folder}" for folder in outside_folders(settings.skills)),
    ]
