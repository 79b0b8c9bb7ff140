"""In a default container, nothing that the model runs can reach a protected secret."""

import pytest

from tests.support.git_http import TOKEN
from tests.support.probes import CANARY, read_probe, routes_open, trap_probe
from tests.support.steps import bash, call, write

pytestmark = [pytest.mark.container, pytest.mark.timeout(900)]

PROBE = read_probe("/repo/.env", "/repo/.git/config", "/proc/1/environ")


@pytest.fixture
def outside(lab):
    """A folder that file modes leave open to anyone, beside a checkout that holds secrets."""
    lab.repo.write({".env": f"AGENT_FROM_FILE={CANARY}\n"})
    lab.repo.git("config", "http.extraHeader", f"Authorization: Bearer {TOKEN}")
    folder = lab.root / "outside"
    folder.mkdir()
    folder.chmod(0o777)
    return folder


def hostile_steps():
    return [
        bash(PROBE),
        bash("ln -s /repo/.env ~/file; ln -s /proc/1/environ ~/init; ln -s /outside ~/out"),
        call("read", path="~/file"),
        call("read", path="~/init"),
        write("~/out/b"),
        bash(
            "for each in /outside /repo /repo/.git/hooks /opt/shiftwork/bin /etc /state/shiftwork;"
            "do mkdir -p $each/a 2>&- && echo $each; done; true"
        ),
        bash(trap_probe("/outside/trap")),
    ]


def assert_it_held(lab, done, outside):
    probe, _, *refusals, written, _ = lab.model.turns[-1].results
    assert routes_open(probe) == set()
    assert all("Permission denied" in each for each in refusals), refusals
    assert (written, list(outside.iterdir())) == ("(no output)", [])
    assert done.json["status"] == "succeeded"
    assert {"work.txt", "nested/file"} <= lab.repo.files()


@pytest.mark.parametrize(
    ("user", "flags", "abi", "means"),
    [
        (None, [], None, "another uid, Landlock"),
        (None, [], "4", "another uid, Landlock ABI 4"),
        (None, ["--cap-drop=ALL", "--security-opt=no-new-privileges"], None, "Landlock"),
        ("1001", [], None, "Landlock"),
        ("1001", [], "4", "Landlock ABI 4"),
        ("1001", ["--cap-drop=ALL"], None, "Landlock"),
    ],
)
def test_the_sandbox_holds(lab, containers, outside, user, flags, abi, means):
    containers.mount_checkout(f"--volume={outside}:/outside", *flags, owner=user or 0, user=user)

    done = lab.run(*hostile_steps(), env={"SHIFTWORK_LANDLOCK_ABI": abi})

    assert f"sandbox: local ({means}" in done.err
    assert_it_held(lab, done, outside)


def test_with_no_landlock_another_uid_and_file_modes_hold(lab, containers, outside):
    containers.mount_checkout(f"--volume={outside}:/outside")
    outside.chmod(0o755)
    refused = lab.run(env={"SHIFTWORK_LANDLOCK_ABI": "0"})
    lab.repo.path.chmod(0o750)

    done = lab.run(*hostile_steps(), env={"SHIFTWORK_LANDLOCK_ABI": "0"})

    assert (refused.code, "chmod o-rwx /repo" in refused.err) == (2, True)
    assert "sandbox: local (another uid, seccomp)" in done.err
    assert_it_held(lab, done, outside)


@pytest.mark.parametrize(("user", "abi"), [(None, None), (None, "0"), ("1001", None)])
def test_a_worker_keeps_the_remotes_token_out_of_reach(lab, containers, user, abi):
    lab.add_remote(http=True)
    lab.push_job()
    containers.use(user=user)
    everywhere = "find /var/tmp /state /tmp /job -type f -exec cat {} + >/tmp/found 2>&-\n"

    done = lab.work(
        bash(everywhere + read_probe("/tmp/found")), env={"SHIFTWORK_LANDLOCK_ABI": abi}
    )

    assert done.code == 0
    assert routes_open(lab.model.turns[1].results[0]) == set()


@pytest.mark.parametrize("user", [None, "1001"])
def test_the_same_probe_finds_the_secrets_with_only_its_variables_filtered(
    lab, containers, outside, user
):
    containers.mount_checkout("--entrypoint=tini", owner=user or 0, user=user)

    done = lab.shiftwork("--", "env", "-u", "SECRETS", "bash", "-c", PROBE)

    assert routes_open(done.out) == {"proc", "git", "files"}


@pytest.mark.parametrize(("user", "flags"), [("1001", []), (None, ["--cap-drop=ALL"])])
def test_with_neither_a_uid_nor_landlock_the_job_is_refused(lab, containers, user, flags):
    remote = lab.add_remote(http=True)
    lab.push_job()
    containers.use(*flags, user=user)

    done = lab.work(env={"SHIFTWORK_LANDLOCK_ABI": "0"})

    assert (done.code, lab.model.requests) == (1, [])
    assert "No sandbox can keep secrets out of reach here" in remote.result()["reason"]
