"""A user's machine for one test: a home, a checkout, a remote, and a scripted model."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.anthropic import KEY
from tests.support.git_http import TOKEN, GitHttp
from tests.support.processes import Process

PROJECT = Path(__file__).parents[2]
COMMAND = [str(Path(sys.executable).with_name("shiftwork"))]
PATH = "/usr/local/bin:/usr/bin:/bin"
JOB = "j1"
CERTIFICATES = {
    name: os.environ[name]
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
    if name in os.environ
}
"""For the tests that install a real package."""


class Link(str):
    """In a mapping of files: a symbolic link to this target."""


class Repository:
    def __init__(self, path, env):
        self.path = path
        self._env = env

    def git(self, *arguments, check=True, stdin=None):
        command = ["git", "-c", "safe.directory=*", "-C", self.path, *arguments]
        done = subprocess.run(command, env=self._env, input=stdin, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode(errors="replace")

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Link):
                path.symlink_to(content)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
                if path.read_bytes().startswith(b"#!"):
                    path.chmod(0o755)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "--force", "--", *files)
        self.git("commit", "-q", "-m", message)
        return self.tip("HEAD")

    def tip(self, name=f"job/{JOB}"):
        return self.git("rev-parse", "-q", "--verify", name, check=False).strip()

    def show(self, path, job=JOB):
        return self.git("show", f"job/{job}:{path}")

    def files(self, job=JOB):
        return set(self.git("ls-tree", "-rz", "--name-only", f"job/{job}").split("\0")) - {""}

    def result(self, job=JOB):
        return json.loads(self.show(f"logs/{job}/result.json", job))

    def state(self, job=JOB):
        ref = f"refs/shiftwork/jobs/{job}"
        return json.loads(self.git("for-each-ref", "--format=%(contents)", ref) or "{}")

    def every_object(self):
        """All that was ever pushed, reachable or not."""
        return self.git("cat-file", "--batch-all-objects", "--batch")


class Lab:
    def __init__(self, root, model, stack):
        self.root = root
        self.model = model
        self.home = root / "home"
        self.home.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = Owner\nemail = owner@example.com\n")
        self._plain = {"PATH": PATH, "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env = self._plain | {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        self.env["GITHUB_API_URL"] = model.url
        self.launch = {}
        """The `program` and `uid` of commands, where a test needs a fresh process."""
        self.repo = self.repository("repo", "init", "-q", "-b", "main")
        self.repo.commit({"README.md": "# Example\n"})
        self.remote = self.remote_url = self.server = None
        self._stack = stack
        self._processes = []
        stack.callback(self._kill_processes)

    def _kill_processes(self):
        for process in self._processes:
            process.signal(signal.SIGKILL)

    def repository(self, name, *command):
        repository = Repository(self.root / name, self._plain)
        repository.path.mkdir(parents=True)
        repository.git(*command, ".")
        return repository

    def configure(self, **settings):
        self.repo.commit({"operating_system/config.yaml": json.dumps(settings)})

    def start(self, *arguments, env=None, cwd=None, stdin=b""):
        """In `env`, None unsets a variable."""
        env = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        prefix = self.root / f"process-{len(self._processes)}"
        self._processes.append(
            Process(arguments, env, cwd or self.repo.path, prefix, stdin, **self.launch)
        )
        return self._processes[-1]

    def shiftwork(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    def start_run(self, *steps, flags=(), prompt="Do the job.", job=JOB, **options):
        if steps:
            self.model.play(steps)
        return self.start("run", prompt, "--id", job, "--json", *flags, **options)

    def run(self, *steps, **options):
        return self.start_run(*steps, **options).wait()

    def add_remote(self, *, http=False):
        """A bare repository. Over HTTP it demands the token, and is public until told otherwise."""
        self.remote = self.repository("owner/agent.git", "init", "-q", "--bare", "-b", "main")
        self.remote.git("config", "uploadpack.allowFilter", "true")
        self.remote_url = str(self.remote.path)
        if http:
            self.server = self._stack.enter_context(GitHttp(self.root))
            self.remote_url = f"{self.server.url}/owner/agent.git"
            self.env |= {"GH_TOKEN": TOKEN, "GITHUB_API_URL": self.server.url}
        return self.remote

    def push_job(self, job=JOB, files=None):
        """Make a job as thepopebot's handler does: a branch with the request on it."""
        remote = self.remote or self.add_remote()
        self.repo.git("checkout", "-q", "--detach")
        self.repo.commit(files or {f"logs/{job}/job.md": "Do the job."}, f"job: {job}")
        self.repo.git("push", "-q", remote.path, "main", f"HEAD:refs/heads/job/{job}")
        self.repo.git("checkout", "-q", "main")

    def start_work(self, *steps, flags=(), job=JOB, env=None):
        """On a machine that has nothing but the remote's address."""
        if steps:
            self.model.play(steps)
        machine = self.root / f"machine-{len(self._processes)}"
        machine.mkdir()
        machine.chmod(0o777)
        env = {
            "REPO_URL": self.remote_url,
            "BRANCH": f"job/{job}",
            "HOME": str(machine),
            **(env or {}),
        }
        return self.start("work", "--json", *flags, env=env, cwd=machine)

    def work(self, *steps, **options):
        return self.start_work(*steps, **options).wait()

    def clone(self, name="clone"):
        clone = self.repository(name, "clone", "-q", self.remote.path)
        clone.git("remote", "set-url", "origin", self.remote_url)
        return clone
