"""Run a bundled skill's scripts in a job, from a copy that stands alone in the project."""

import shutil

from tests.support.lab import CERTIFICATES, PROJECT
from tests.support.programs import require_program
from tests.support.steps import DONE, bash

SKILLS = PROJECT / "skills"
FAILED = "[exit code 1]"


def add_skill(lab, name, package_type="commonjs"):
    for program in "node", "npm", "curl":
        require_program(program)
    shutil.copytree(SKILLS / name, lab.repo.path / "skills/active" / name)
    lab.repo.git("add", "skills")
    lab.repo.commit({"package.json": f'{{"type": "{package_type}"}}'})
    lab.env |= CERTIFICATES


def script(command):
    """A step that has the skill's folder on its PATH."""
    return bash(f'PATH="$(echo "$PWD"/skills/active/*):$PATH"; {command}')


def outputs(lab, *commands, **options):
    """What the model is told of each command, or other step."""
    steps = [script(each) if isinstance(each, str) else each for each in commands]
    done = lab.run(*steps, DONE, **options)
    assert done.code == 0, done.text
    return lab.model.turns[-1].results


def assert_failures(lab, expected, **options):
    """Each command exits with 1, says what is expected of it, and shows no stack."""
    told = outputs(lab, *expected, **options)
    for (command, words), output in zip(expected.items(), told, strict=True):
        assert words in output, command
        assert FAILED in output, command
        assert "\n    at " not in output, command


def only(*programs):
    """The start of a command whose PATH has the skill and these programs alone."""
    links = f'ln -s $(which {" ".join(programs)}) "$bin"'
    return f'bin=$(mktemp -d); {links}; PATH="${{PATH%%:*}}:$bin";'
