"""The `secrets` commands."""

import sys
from pathlib import Path

import click

from runner.cli.printing import complain
from runner.errors import ShiftworkError
from runner.text import decode, listing


@click.group()
def secrets() -> None:
    """Make the values that a worker needs."""


@secrets.command(epilog='Example: docker run -e SECRETS="$(shiftwork secrets encode)" ...')
@click.argument("names", nargs=-1)
@click.option("--llm", is_flag=True, help="Encode LLM_SECRETS, which the model may use.")
@click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="Encode all of this JSON or .env file. - is stdin.",
)
def encode(names: tuple[str, ...], llm: bool, file: str | None) -> None:
    """Print the base64 blob for SECRETS.

    It holds the secrets of the environment and .env, or only NAMES. A name of - reads a JSON object
    from stdin.
    """
    from runner.config.environment import encode_blob
    from runner.config.redaction import BLOBS

    values = _from_file(file or "-") if file or names == ("-",) else _from_environment(names, llm)
    values = {
        name: value for name, value in values.items() if name not in BLOBS and ":" not in name
    }
    if not values:
        example = "AGENT_LLM_NAME" if llm else "ANTHROPIC_API_KEY or AGENT_NAME"
        raise ShiftworkError("There are no secrets to encode", remedy=f"Put {example} in .env")
    complain(f"{'LLM_SECRETS' if llm else 'SECRETS'} holds: {listing(sorted(values), 100)}")
    click.echo(encode_blob(values))


def _from_file(path: str) -> dict[str, str]:
    from runner.config.environment import decode_blob, parse_dotenv

    source = "Standard input" if path == "-" else path
    text = decode(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), source)
    return (
        decode_blob(source, text)
        if text.lstrip().startswith(("{", "["))
        else parse_dotenv(text, source)
    )


def _from_environment(names: tuple[str, ...], llm: bool) -> dict[str, str]:
    import os

    from runner.config.environment import load_environment, read_dotenv
    from runner.store.checkout import find_checkout

    checkout = find_checkout(Path.cwd())
    env = load_environment(checkout.root if checkout else Path.cwd())
    if not names:
        return dict(env.llm if llm else env.protected)
    known = {
        **(read_dotenv(env.file) if env.file else {}),
        **os.environ,
        **env.protected,
        **env.llm,
    }
    if any("=" in name for name in names):
        raise ShiftworkError(
            "A value on the command line would stay in your shell's history",
            remedy="Export it or put it in .env, and give only its name",
        )
    if missing := [name for name in names if not known.get(name)]:
        raise ShiftworkError(f"Not set: {listing(missing)}", remedy="Export it, or put it in .env")
    return {name: known[name] for name in names}


@secrets.command(epilog='Example: echo "SHIFTWORK_KEY=$(shiftwork secrets keygen)" >> .env')
def keygen() -> None:
    """Print a new SHIFTWORK_KEY, which encrypts transcripts on remotes that may be public."""
    from runner.store.vault import new_key

    click.echo(new_key())
