"""Which commit rules a job, and the settings that follow from it."""

from collections.abc import Callable, Sequence

from runner.agent.files import find_agent_file
from runner.config.environment import Environment
from runner.config.layers import Layer, environment_layer, parse_yaml, stacked
from runner.config.settings import Settings
from runner.errors import ShiftworkError
from runner.extensions import grants, python
from runner.job.screen import protected_spec
from runner.models.pi import pi_layer
from runner.skills.discovery import outside_folders
from runner.store.files import Files, Readable
from runner.store.jobs import RESULT_FILE
from runner.store.names import BRANCHES, folder_of
from runner.store.remote import Remote
from runner.store.repo import FOLDER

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


def policy_of(remote: Remote, base: str) -> str:
    """The base, unless it holds a job's unmerged work: no job writes the next one's rules.

    History may be shallow, so a job's work is known by its result, which no model can leave out.
    A person who makes a branch of their own from it has merged it.
    """
    repo = remote.repo
    logs = Files(repo, repo.tree_of(base)).entry("logs")
    if not logs or logs.mode != FOLDER:
        return base
    own = {
        ref: tip for ref, tip in remote.refs("refs/heads/*").items() if not ref.startswith(BRANCHES)
    }
    if base in own.values():
        return base
    default = remote.default_tip(list(own))
    merged = Files(repo, repo.tree_of(default)).entry("logs") if default else None
    before = merged.id if merged and merged.mode == FOLDER else repo.empty_tree
    changes = repo.changes(before, logs.id)
    if not any(each.new and each.path.endswith(f"/{RESULT_FILE}") for each in changes):
        return base
    if not default:
        raise ShiftworkError(
            "This builds on a job's work, and there is no default branch to take the rules from",
            remedy="Merge that work into a branch of your own, and start from there",
        )
    return default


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
