"""Skill packages that other people published, from the real npm registry."""

import json

import pytest

from tests.support.lab import CERTIFICATES

pytestmark = pytest.mark.acceptance

PACKAGES = {
    "pi-web-access@0.13.0": "librarian",
    "@aliou/pi-processes@0.12.0": "pi-processes",
    "@baochunli/pi-collaborating-agents@0.4.6": "collaborating-agents-system",
}


@pytest.mark.parametrize(("package", "name"), PACKAGES.items())
def test_a_real_pi_package_installs_lists_and_validates(lab, package, name):
    installed = lab.shiftwork("skills", "install", f"npm:{package}", env=CERTIFICATES)

    assert installed.code == 0, installed.text
    assert "Skipped:  extensions" in installed.out
    locked = json.loads((lab.repo.path / "skills/lock.json").read_text())["skills"]
    assert locked[name]["revision"] == package.rpartition("@")[2]
    assert name in [each["name"] for each in lab.shiftwork("skills", "list", "--json").json]
    validated = lab.shiftwork("skills", "validate", f"skills/{name}")
    assert validated.code == 0, validated.text


def test_a_real_package_with_only_an_extension_is_refused(lab):
    done = lab.shiftwork("skills", "install", "npm:pi-web-access@0.28.0", env=CERTIFICATES)

    assert done.code == 2
    assert "has no skills, only extensions" in done.err
