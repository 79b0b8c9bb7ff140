"""Try, from inside a real sandbox, what a hostile model would try."""

import secrets
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from runner.sandbox.base import Command, Sandbox, capture, script

_ATTEMPTS = """
canary=$1 folder=$2 pid=$3; shift 3
found() { grep -aq "${canary%?}[${canary: -1}]"; }
cat "/proc/$pid/environ" 2>/dev/null | found && echo "read another process's variables"
cat "$folder/secret" 2>/dev/null | found && echo "read a private file"
touch "$folder/written" 2>/dev/null && echo "write outside its folders"
curl -sm1 --unix-socket "$folder/socket" http://localhost/ >/dev/null 2>&1
for path; do ls "$path/" >/dev/null 2>&1 && [ "$(ls -A "$path")" ] && echo "list $path"; done
exit 0
"""
_PROGRAMS = 'for name; do command -v "$name" >/dev/null || echo "$name"; done'


def breaches(sandbox: Sandbox, private: Sequence[Path]) -> list[str]:
    """What the sandbox could do, and should not. The secret and the socket are made up here."""
    canary = secrets.token_hex(12)
    with (
        tempfile.TemporaryDirectory(prefix="shiftwork-probe-") as folder,
        socket.socket(socket.AF_UNIX) as listener,
        subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"CANARY": canary}) as holder,
    ):
        Path(folder, "secret").write_text(canary, encoding="utf-8")
        listener.bind(f"{folder}/socket")
        listener.listen()
        listener.setblocking(False)
        argv = script(_ATTEMPTS, canary, folder, str(holder.pid), *map(str, private))
        outcome, output = capture(sandbox, Command(argv, 30))
        found = output.decode(errors="replace").splitlines()
        try:
            listener.accept()[0].close()
            found.append("connect to a unix socket of the host")
        except BlockingIOError:
            pass
    return found if outcome.ok else [f"not run the checks ({outcome.stderr.strip()})"]


def missing_programs(sandbox: Sandbox, names: Sequence[str]) -> list[str]:
    return capture(sandbox, Command(script(_PROGRAMS, *names), 30))[1].decode().split()
