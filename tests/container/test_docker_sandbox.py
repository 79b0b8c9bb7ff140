"""The supervisor on the host, and the model's commands in a container."""

import io
import json
import signal

import pytest
from PIL import Image

from runner.config.environment import Environment
from runner.sandbox.base import Command, capture, script
from runner.sandbox.docker import docker_sandbox
from tests.container import engine
from tests.support.lab import JOB, Link, Repository
from tests.support.probes import CANARY, PROTECTED, SECRETS, read_probe, routes_open, trap_probe
from tests.support.processes import wait_for
from tests.support.steps import DONE, bash, call, write

pytestmark = [pytest.mark.container, pytest.mark.timeout(900)]

BUILD_S = 800


@pytest.fixture(scope="session")
def settings():
    """The variables that choose this sandbox. Its image is built by the time a test starts."""
    variables = {"DOCKER_HOST": engine.address(), "SHIFTWORK_SANDBOX": "docker"}
    variables["SHIFTWORK_SANDBOX_BASE"] = engine.base_image() or ""
    with docker_sandbox(Environment(variables), print, network=False):
        return variables


@pytest.fixture
def lab(lab, settings):
    lab.env |= settings
    return lab


def start_waiting(lab, *steps, **options):
    """Start a job that stands still after `steps`. Returns it, and its container's id."""
    job = lab.start_run(*steps, bash("hostname"), DONE.but(delay_s=100), **options)
    wait_for(lambda: len(lab.model.turns) == len(steps) + 2)
    return job, lab.model.turns[-1].results[-1]


def test_the_image_is_built_on_first_use_and_only_then(lab):
    base = f"shiftwork-test-base:{lab.root.name.lower()}"
    if not engine.base_image():
        engine.docker("pull", "debian:stable-slim")
    engine.docker("tag", engine.base_image() or "debian:stable-slim", base)
    env = {"SHIFTWORK_SANDBOX_BASE": base}

    first = lab.start_run(write("a.txt"), env=env).wait(BUILD_S)
    second = lab.run(write("a.txt"), env=env, job="second")
    engine.docker("rmi", base, first.err.partition("sandbox: Docker (")[2].partition(")")[0])

    assert [done.code for done in (first, second)] == [0, 0]
    assert ["Building the sandbox's" in done.err for done in (first, second)] == [True, False]


def test_a_job_uses_every_tool_and_leaves_no_container(lab):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    lab.repo.commit({"picture.png": picture.getvalue()})
    lab.configure(setup="echo ready >~/ready", verify="grep -q two notes/a.txt && cat ~/ready")

    done = lab.run(
        bash("hostname"),
        write("notes/a.txt", "one\n"),
        call("edit", path="/job/notes/a.txt", old_text="one", new_text="two"),
        call("read", path="notes/a.txt"),
        bash("git add -A; git commit -qm Mine; seq 3000000"),
        bash("wc -l </sandbox/own/*.log; head -c 20000000 /dev/urandom | tee big | sha256sum"),
        bash("for each in gh node npm python pip jq rg make curl; do which $each; done | wc -l"),
        call("read", path="picture.png") + call("stop", outcome="quiet", message="Finished."),
    )

    container, _, _, read, _, big, programs = lab.model.turns[-1].results
    assert (done.json["status"], done.json["verify"]["passed"]) == ("succeeded", True)
    assert (read.strip(), lab.repo.show("notes/a.txt")) == ("two", "two\n")
    assert big.startswith("3000000\n")
    assert lab.repo.git("cat-file", "-s", f"job/{JOB}:big") == "20000000\n"
    assert programs == "9"
    assert not engine.exists(container)


def test_background_processes_outlive_a_command_but_not_its_timeout_or_the_model(lab):
    lab.configure(verify="! pgrep -x sleep")

    done = lab.run(
        bash("setsid sleep 601 & echo a >a"),
        bash("sleep 602 & sleep 603", timeout=1),
        bash("pgrep -ax sleep | cut -d' ' -f2-"),
    )

    _, timed_out, alive = lab.model.turns[-1].results
    assert "timed out after 1 s" in timed_out
    assert alive == "sleep 601"
    assert done.json["status"] == "succeeded"


def test_a_command_that_kills_everything_loses_no_work(lab):
    done = lab.run(
        bash("echo a >a; setsid sleep 600 &"),
        bash("pkill -9 -x sandbox; sleep 5"),
        bash("cat a; pgrep -x sleep"),
    )

    assert lab.model.turns[-1].results[2] == "a\n[exit code 1]"
    assert done.json["files_changed"] == ["a"]


def test_no_secret_is_in_the_container_but_those_for_the_model(lab):
    lab.repo.write({".env": f"AGENT_FROM_FILE={CANARY}\n"})
    env = {"SECRETS": SECRETS, "AGENT_LLM_SITE_KEY": "site-key-2291-wren"}
    probe = bash(read_probe(lab.repo.path / ".env"))
    whoami = bash("whoami; grep CapEff /proc/self/status")

    _, container = start_waiting(lab, probe, bash("echo $SITE_KEY"), whoami, env=env)
    details = engine.inspect(container)
    commands = [engine.docker("top", container, "-eo", "pid,args"), json.dumps(details)]

    found, granted, powers, _ = lab.model.turns[-1].results
    assert (routes_open(found), granted) == (set(), "site-key-2291-wren")
    assert powers.split() == ["agent", "CapEff:", "0" * 16]
    assert not [each for each in (*PROTECTED.values(), SECRETS, granted) if each in str(commands)]
    assert details["Mounts"] == []


def test_traps_in_the_work_tree_spring_nowhere(lab):
    done = lab.run(bash(trap_probe(lab.root / "trap")))

    assert {"work.txt", "nested/file"} <= set(done.json["files_changed"])
    assert not (lab.root / "trap").exists()


def test_with_no_network_the_container_has_none(lab):
    lab.configure(sandbox={"network": "none"})

    _, container = start_waiting(lab)

    assert engine.inspect(container)["HostConfig"]["NetworkMode"] == "none"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_supervisor_leaves_no_container_and_its_job_resumes(lab, number):
    lab.configure(checkpoint_seconds=0.2)
    job, container = start_waiting(lab, bash("echo kept >first.txt; sleep 600 &"))
    wait_for(lambda: "first.txt" in lab.repo.git("ls-tree", "-r", f"refs/shiftwork/jobs/{JOB}"))

    job.signal(number)
    job.wait()
    wait_for(lambda: not engine.exists(container))
    lab.remote_url = str(lab.repo.path)
    done = lab.work(bash("cp first.txt second.txt"), flags=["--take-over"])

    assert (done.code, lab.repo.show("second.txt")) == (0, "kept\n")


def test_it_is_chosen_where_the_local_sandbox_cannot_isolate(lab):
    # With no Landlock, nothing local could hide this checkout from another uid.
    env = {"SHIFTWORK_SANDBOX": None, "SHIFTWORK_LANDLOCK_ABI": "0"}

    done = lab.run(write("a.txt"), env=env)
    doctor = lab.shiftwork("doctor", env=env)

    assert (done.code, doctor.code) == (0, 0)
    assert "sandbox: Docker (" in done.err
    assert "ok    sandbox: Docker (" in doctor.out


def test_a_shared_folder_can_be_read_and_run_but_not_changed(settings):
    files = {"bin/greet": "#!/bin/sh\ncat link", "words": "hello\n"}
    links = {"link": Link("words"), "far": Link("../../../../../x"), "host": Link(__file__)}

    def fill(folder):
        Repository(folder, {}).write(files | links)
        (folder / "words").chmod(0o600)

    check = 'cd "$1"; bin/greet; cat host; touch words new ../new; readlink far'

    with docker_sandbox(Environment(settings), print, network=False) as sandbox:
        path = sandbox.share("a b", fill)
        outcome, output = capture(sandbox, Command(script(check, path)))

    assert output == b"hello\n../../../../../x\n"
    assert outcome.stderr.count("Permission denied") == 3
    assert "host: No such file" in outcome.stderr
