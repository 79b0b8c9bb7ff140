"""The `skills` commands that read skills and switch them."""

import click


@click.group()
def skills() -> None:
    """Find, check, switch and install skills."""
