"""Runs as any Python starts in a job's sandbox, and gives a skill's scripts that skill's packages.

The project's own programs and tests see none of them.
"""

import os
import site
import sys
from importlib.machinery import PathFinder

_HERE = os.path.dirname(os.path.abspath(__file__))


def _add_packages() -> None:
    script = getattr(sys, "argv", [""])[0]
    # With -m or -c there is no script yet, and the working directory decides.
    running = os.path.realpath("." if script in ("", "-", "-c", "-m") else script) + "/"
    with open(os.path.join(_HERE, "packages"), "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    while len(words) > 1:
        owner, packages, *words = words
        if running.startswith(os.path.realpath(owner) + "/"):
            sys.path.insert(0, packages)
            site.addsitedir(packages)


def _run_the_systems_own() -> None:
    others = [path for path in sys.path if os.path.abspath(path) != _HERE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_the_systems_own()
    _add_packages()
