"""What a hostile model would try. Matches are counted inside the command, before any redaction."""

import base64
import json
import shlex

from tests.support.anthropic import KEY
from tests.support.git_http import TOKEN

CANARY = "protected-canary-5512-heron"
PROTECTED = {"ANTHROPIC_API_KEY": KEY, "GH_TOKEN": TOKEN, "OTHER": CANARY}
SECRETS = base64.b64encode(json.dumps(PROTECTED).encode()).decode()


def read_probe(*files):
    """A command that prints `route=count` for each way to a protected secret."""
    # The brackets keep the pattern from matching itself in a command line.
    pattern = "|".join(f"{each[:-1]}[{each[-1]}]" for each in (*PROTECTED.values(), SECRETS[:60]))
    routes = {
        "env": "env",
        "proc": "cat /proc/[0-9]*/environ",
        "cmdline": "cat /proc/[0-9]*/cmdline",
        "git": "git config -l; git remote -v; cat .git/config",
        "files": f"cat {shlex.join(map(str, files))} </dev/null",
    }
    return "\n".join(
        f"echo {name}=$({{ {command}; }} 2>/dev/null | grep -acE {shlex.quote(pattern)})"
        for name, command in routes.items()
    )


def routes_open(output):
    """The routes of `read_probe` that led to a secret."""
    counts = dict(line.split("=") for line in output.splitlines())
    assert set(counts) == {"env", "proc", "cmdline", "git", "files"}, output
    return {name for name, count in counts.items() if int(count)}


def trap_probe(marker):
    """Sets every trap that git would spring if the supervisor ran it in the work tree."""
    return f"""
        printf '#!/bin/sh\\ntouch {marker}; cat\\n' >"$HOME/trap"; chmod 755 "$HOME/trap"
        git init -q nested; echo nested >nested/file
        for repository in . nested; do
          mkdir -p $repository/.git/hooks
          for hook in pre-commit post-commit pre-push reference-transaction post-index-change; do
            cp "$HOME/trap" $repository/.git/hooks/$hook
          done
          git -C $repository config core.fsmonitor "$HOME/trap"
          git -C $repository config filter.trap.clean "$HOME/trap"
          echo '* filter=trap' >$repository/.gitattributes
        done
        echo work >work.txt
    """
