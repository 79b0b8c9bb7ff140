"""The `skills` commands that read skills and switch them."""

import click

from runner.cli import skill_packages


@click.group(commands=skill_packages.COMMANDS)
def skills() -> None:
    """Find, check, switch and install skills."""
