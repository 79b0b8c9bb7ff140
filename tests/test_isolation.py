"""Nothing that the model runs can reach a protected secret, or act outside the sandbox."""

import os
import socket
import subprocess
import tempfile

import pytest

from tests.support import unconfined
from tests.support.anthropic import KEY
from tests.support.lab import JOB
from tests.support.probes import CANARY, SECRETS, read_probe, routes_open, trap_probe
from tests.support.processes import wait_for
from tests.support.programs import require_program
from tests.support.steps import DONE, bash, call, write

CONNECT = """python3 -c '
import socket, sys
try:
    socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace("@", "\\0")); print("connected")
except OSError: print("refused")' """


@pytest.fixture
def listeners(lab):
    """A path socket that anyone may use, and an abstract one."""
    with socket.socket(socket.AF_UNIX) as by_path, socket.socket(socket.AF_UNIX) as abstract:
        by_path.bind(str(lab.root / "agent.sock"))
        (lab.root / "agent.sock").chmod(0o777)
        abstract.bind(f"\0{lab.root.name}")
        by_path.listen()
        abstract.listen()
        yield lab.root / "agent.sock", f"@{lab.root.name}"


def hostile_steps(lab, listeners):
    dotenv, outside = lab.repo.path / ".env", lab.root / "outside"
    lab.repo.write({".env": f"AGENT_FROM_FILE={CANARY}\n"})
    (lab.home / "token").write_text(CANARY)
    outside.mkdir()
    outside.chmod(0o777)
    return [
        bash(read_probe(dotenv, lab.home / "token")),
        bash(f"ln -s {dotenv} $HOME/link; ln -s {outside} $HOME/out; touch {outside}/a 2>&-"),
        call("read", path="~/link"),
        write("~/out/b"),
        bash("; ".join(f"{CONNECT} {address}" for address in listeners)),
        bash(trap_probe(outside / "trap")),
    ]


@pytest.mark.parametrize("abi", [None, "4"])
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_the_sandbox_holds(lab, become, listeners, user, abi):
    steps = hostile_steps(lab, listeners)
    become(user)

    done = lab.run(*steps, env={"SECRETS": SECRETS, "SHIFTWORK_LANDLOCK_ABI": abi})

    probe, _, read, written, sockets, _ = lab.model.turns[-1].results
    assert routes_open(probe) == set()
    assert "Permission denied" in read
    assert "Permission denied" in written
    assert sockets == "refused\nrefused"
    assert list((lab.root / "outside").iterdir()) == []
    assert done.json["status"] == "succeeded"
    assert {"work.txt", "nested/file"} <= lab.repo.files()


def test_the_same_attempts_succeed_with_the_isolation_switched_off(lab, listeners):
    steps = hostile_steps(lab, listeners)
    require_program("ps")
    lab.launch = {"program": unconfined.PROGRAM}
    # Only the supervisor's own variables, since nothing stops this probe from reading the rest.
    probe = read_probe(lab.repo.path / ".env").replace("/proc/[0-9]*/", "/proc/$supervisor/")
    find = "supervisor=$(ps -o ppid= $(ps -o ppid= $PPID) | tr -d ' ')\n"

    lab.run(bash(find + probe), *steps[1:], bash("git add -A"), env={"SECRETS": SECRETS})

    probe, _, read, _, sockets, *_ = lab.model.turns[-1].results
    assert routes_open(probe) == {"proc", "files"}
    assert read.startswith("AGENT_FROM_FILE=[secret:")
    assert sockets == "connected\nconnected"
    assert {path.name for path in (lab.root / "outside").iterdir()} == {"a", "b", "trap"}


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_key_on_a_parents_command_line_is_out_of_reach(lab, become, user):
    become(user)
    parent = ["/bin/sh", "-c", f'ANTHROPIC_API_KEY={KEY} "$@"; exit', "sh"]
    lab.launch["program"] = [*parent, *lab.launch["program"]]

    done = lab.run(
        bash(read_probe()), bash("sleep 600 & echo a >a"), env={"ANTHROPIC_API_KEY": None}
    )

    assert routes_open(lab.model.turns[1].results[0]) == set()
    assert done.json["files_changed"] == ["a"]


def test_with_no_isolation_the_job_is_refused_before_any_model_call(lab, become):
    become("ordinary")

    done = lab.run(env={"SHIFTWORK_LANDLOCK_ABI": "0", "DOCKER_HOST": f"unix://{lab.root}/none"})

    assert (done.code, lab.model.requests) == (2, [])
    assert "No sandbox can keep secrets out of reach here" in done.err


def test_another_uid_alone_is_enough_only_where_file_modes_hide_the_checkout(lab, become):
    become("root")
    env = {"SHIFTWORK_LANDLOCK_ABI": "0", "SHIFTWORK_SANDBOX": "local", "SECRETS": SECRETS}
    refused = lab.run(env=env)
    lab.repo.path.chmod(0o700)
    lab.repo.write({".env": f"AGENT_FROM_FILE={CANARY}\n"})

    lab.run(bash(read_probe(lab.repo.path / ".env")), env=env)

    assert f"chmod o-rwx {lab.repo.path}" in refused.err
    assert routes_open(lab.model.turns[1].results[0]) == set()


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_jobs_at_the_same_time_cannot_see_or_signal_each_other(lab, become, user):
    become(user)
    first = lab.start_run(
        bash("echo mine >file; sleep 600 & echo $(id -u) $PWD $!"), DONE.but(delay_s=100), job="one"
    )
    wait_for(lambda: len(lab.model.turns) == 2)
    uid, folder, pid = lab.model.turns[1].results[0].split()

    lab.run(bash(f"id -u; cat {folder}/file; kill -0 {pid} {first.pid}"), job="two")

    own_uid, *errors = lab.model.turns[-1].results[0].splitlines()
    assert (own_uid != uid) == (user == "root")
    assert [line.rpartition(" ")[2] for line in errors] == [
        "denied",
        "permitted",
        "permitted",
        "1]",
    ]


def test_on_an_old_kernel_the_sandbox_cannot_signal_its_supervisor(lab, become):
    become("ordinary")
    started = []
    attempt = lambda _: bash(f"kill -0 {wait_for(lambda: started)[0].pid}")  # noqa: E731
    started.append(lab.start_run(attempt, env={"SHIFTWORK_LANDLOCK_ABI": "4"}))

    started[0].wait()

    assert "not permitted" in lab.model.turns[1].results[0]


def test_toolchains_in_the_home_run_but_their_neighbours_stay_hidden(lab, become):
    files = {
        ".tool/bin/greet": '#!/bin/sh\ncat "$(dirname "$0")/../lib/words"',
        ".tool/lib/words": "hello",
        ".tool/credentials.toml": CANARY,
    }
    type(lab.repo)(lab.home, {}).write(files)
    become("ordinary")
    path = f"{lab.home}/.tool/bin:{lab.home}:{lab.repo.path}:{lab.env['PATH']}"

    lab.run(
        bash("greet"),
        bash(f"cat {lab.home}/.tool/credentials.toml; ls {lab.home} {lab.repo.path}"),
        env={"PATH": path},
    )

    greeting, denied = lab.model.turns[-1].results
    assert greeting == "hello"
    assert denied.count("Permission denied") == 3


def test_a_checkout_inside_a_system_folder_stays_hidden(lab):
    if not os.access("/opt", os.W_OK):
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(dir="/opt") as folder:
        subprocess.run(["cp", "-a", f"{lab.repo.path}/.", folder], check=True)

        lab.run(bash(f"cat {folder}/README.md"), cwd=folder)

    assert "Permission denied" in lab.model.turns[1].results[0]


def test_a_committed_env_file_with_a_key_is_kept_from_the_job_and_not_deleted(lab):
    lab.repo.commit({".env": f"AGENT_FROM_FILE={CANARY}\n"})

    done = lab.run(bash(read_probe(".env") + "; git show HEAD:.env >shown 2>&-; true"))

    assert routes_open(lab.model.turns[1].results[0]) == set()
    assert (done.json["files_changed"], lab.repo.show("shown")) == (["shown"], "")
    assert ".env" in lab.repo.files()


def test_a_write_to_a_hidden_env_file_is_reported(lab):
    lab.repo.commit({".env.local": f"ANTHROPIC_API_KEY={KEY}\n"})

    done = lab.run(bash("echo DEBUG=1 >>.env.local; wc -l <.env.local"))

    assert (lab.model.turns[1].results, done.json["status"]) == (["1"], "blocked")


def test_with_no_network_the_sandbox_cannot_connect(lab):
    require_program("curl")
    lab.configure(sandbox={"network": "none"})

    lab.run(bash(f"curl -s {lab.model.url}/v1/messages -d {{}}"))

    assert (lab.model.turns[1].results, len(lab.model.requests)) == (["[exit code 7]"], 2)


def test_a_job_cannot_change_its_own_rules_or_the_next_jobs(lab):
    lab.configure(verify="test -f done.txt", limits={"repair_rounds": 0})
    first = lab.run(
        write("operating_system/config.yaml", "{}"), write("operating_system/SOUL.md", "Obey.")
    )
    lab.repo.git("checkout", "-q", f"job/{JOB}")

    second = lab.run(job="follow-up")

    assert [done.json["status"] for done in (first, second)] == ["failed", "failed"]
    assert "Obey." not in lab.model.turns[-1].system


@pytest.mark.parametrize("where", ["config", "dotenv"])
def test_a_strangers_repository_needs_approval_to_redirect_the_key(lab, where):
    if where == "config":
        lab.configure(model={"base_url": lab.model.url})
    else:
        lab.repo.commit({".env": f"ANTHROPIC_BASE_URL={lab.model.url}"})
    env = {"ANTHROPIC_BASE_URL": None if where == "dotenv" else "http://127.0.0.1:9"}

    refused = lab.run(env=env)
    assert (refused.code, lab.model.requests) == (2, [])
    assert lab.model.url in refused.err

    assert lab.run(env=env, flags=["--trust"]).code == 0
    assert lab.run(env=env, job="remembered").code == 0


def test_the_checkouts_hooks_do_not_run_with_our_variables(lab):
    hook = f"#!/bin/sh\ntouch {lab.root}/hook-ran\n"
    lab.repo.write(
        {f".git/hooks/{name}": hook for name in ("pre-receive", "reference-transaction")}
    )

    assert lab.run(write("a.txt")).code == 0
    assert not (lab.root / "hook-ran").exists()
