"""The flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

trust_option = click.option(
    "--trust", is_flag=True, help="Agree to the service addresses that this repository sets."
)
_JOB_OPTIONS = (
    click.option(
        "--verify", metavar="CMD", help="A command that must pass for the job to succeed."
    ),
    click.option(
        "--model", metavar="[PROVIDER:]NAME", help="The model. Default: claude-sonnet-5-6."
    ),
    click.option("--max-cost", metavar="USD", help="Stop at this cost. Default: 5."),
    click.option("--max-steps", metavar="N", help="Stop after this many requests. Default: 500."),
    click.option(
        "--timeout", metavar="DURATION", help="Stop after, say, 90s or 1h30m. Default: 2h."
    ),
)


def job_options(command: F) -> F:
    for option in reversed(_JOB_OPTIONS):
        command = option(command)
    return command


def settings_of(flags: dict[str, str | None]) -> dict[str, Any]:
    """The layer of settings that `job_options` gave."""
    from runner.config.layers import named_layer

    paths = {
        "verify": "verify",
        "model": "model",
        "max_cost": "limits.cost_usd",
        "max_steps": "limits.steps",
        "timeout": "limits.minutes",
    }
    return named_layer((f"--{name.replace('_', '-')}", paths[name], flags[name]) for name in paths)
