"""Finding and reading skills, and the commands that show, check and switch them."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.skills.frontmatter import read_skill
from tests.support.lab import PROJECT, Link
from tests.support.skills import active, listed, put, results, skill_md
from tests.support.steps import bash, call

SAMPLES = {
    "base-dir": "Shows its own instructions.",
    "block-description": "Plans a walking route between two villages.",
    "bom-start": "Converts oven temperatures between scales.",
    "colon-in-description": "Sizes picture frames. Good for: mounts, glass and backing boards.",
    "Loaf Timer": "Works out proving times for bread.",
    "no-frontmatter": "Adds a sighting to the bird log.",
    "quoted-with-metadata": 'Tunes a ukulele: standard or "low G".',
}


def test_malformed_skills_read_the_same_in_the_listing_and_the_prompt(lab):
    shutil.copytree(PROJECT / "tests/samples/skills", lab.repo.path / "skills/active")
    lab.repo.git("add", ".")
    lab.repo.git("commit", "-qm", "Add skills")

    listing = lab.shiftwork("skills", "list", "--json")
    job = lab.run(call("skill_view", name="base-dir"), bash("pwd"))

    assert {each["name"]: each["description"] for each in listing.json} == SAMPLES
    for name, description in SAMPLES.items():
        assert f"\n- **{name}** - {description}" in lab.model.turns[0].system
    assert "bread. (skills/active/name-differs/)" in lab.model.turns[0].system
    view, work_tree = results(lab)
    assert f"{work_tree.strip()}/skills/active/base-dir/SKILL.md" in view
    for done in listing, job:
        assert "Skipped the skill skills/active/path-only/SKILL.md:1: it holds only a" in done.err


def test_each_faulty_skill_is_named_with_its_fault_and_the_job_runs(lab):
    lab.repo.commit(
        active("fine")
        | active("windows", "\ufeff" + skill_md("windows").replace("\n", "\r\n"))
        | active("unclosed", "---\nname: unclosed\ndescription: Still read.\n# Title\nText.\n")
        | active("silent", "---\nname: silent\n---\n# Title\n\nThe first\nparagraph.\n\nMore.")
        | active("empty", "")
        | active("colon", skill_md("colon", "Cut a release. Trigger: a version bump"))
    )

    listing, job = lab.shiftwork("skills", "list", "--json"), lab.run()
    check = lab.shiftwork("skills", "validate")

    assert {each["name"]: each["description"] for each in listing.json} == {
        "colon": "Cut a release. Trigger: a version bump",
        "fine": "Does fine.",
        "silent": "The first paragraph.",
        "unclosed": "Still read.",
        "windows": "Does windows.",
    }
    assert (job.code, check.code) == (0, 1)
    for said in listing.err, lab.shiftwork("jobs", "logs", "j1").out, check.out:
        assert "skills/active/unclosed/SKILL.md:1: its frontmatter has no closing ---" in said
        assert "skills/active/silent/SKILL.md:1: it has no description" in said
        assert "skills/active/empty/SKILL.md:1: it is empty" in said
        assert (
            "colon/SKILL.md:3: its frontmatter is not valid YAML. Stricter parsers need q" in said
        )
        assert "active/windows" not in said


def test_bad_links_are_named_and_a_skill_that_is_linked_twice_loads_once(lab):
    put(lab.root, {"outside/SKILL.md": skill_md("outside", "OUTSIDE")})
    links = {"dangling": "../gone", "self": "self", "up": "..", "climbs": "../../../outside"}
    links["absolute"] = lab.root / "outside"
    lab.repo.commit(
        active("notes", files={"run.sh": "#!/bin/sh\necho noted"})
        | {f"skills/active/{name}": Link(target) for name, target in links.items()}
        | {".pi/skills": Link("../skills/active"), "skills/idle/SKILL.md": skill_md("idle")}
    )

    listing = lab.shiftwork("skills", "list", "--json")
    job = lab.run(bash("skills/active/notes/run.sh"))

    assert [each["name"] for each in listing.json] == ["notes"]
    assert lab.model.turns[0].system.count("- **") == 1
    assert results(lab)[0].strip() == "noted"
    for done in listing, job:
        assert done.err.count("Warning") == len(links)
        for name in links:
            assert f"Skipped the skill skills/active/{name}: " in done.err
    assert "OUTSIDE" not in listing.text + lab.model.turns[0].raw


def test_the_first_location_wins_and_the_shadowed_skill_is_reported(lab):
    project = [".pi/skills", ".claude/skills", ".agents/skills"]
    user = [".shiftwork/skills", ".pi/agent/skills", ".claude/skills", ".agents/skills"]
    folders = [lab.repo.path / each for each in ("skills/active", *project)]
    folders += [lab.home / each for each in (*user, ".edgecrab/skills", "team/skills")]
    for index, folder in enumerate(folders):
        names = [f"s{each}" for each in (index, index + 1)]
        put(folder, {f"{name}/SKILL.md": skill_md(name, f"From {index}.") for name in names})
    lab.configure(skills={"external_dirs": ["${TEAM}/skills", "${UNSET}/skills", "~/missing"]})

    done = lab.shiftwork("skills", "list", "--json", env={"TEAM": str(lab.home / "team")})

    found = {each["name"]: (each["description"], each["source"]) for each in done.json}
    sources = ["project"] * 4 + ["user"] * 5 + ["external"]
    assert found.pop("s0") == ("From 0.", "project")
    assert found == {f"s{n + 1}": (f"From {n}.", source) for n, source in enumerate(sources)}
    assert ".pi/skills/s1/SKILL.md is shadowed by skills/active/s1/SKILL.md" in done.err
    assert "UNSET is not set" in done.err
    assert "~/missing of skills.external_dirs: there is no such folder" in done.err


def test_the_scan_goes_six_levels_deep_and_skips_what_is_ignored(lab):
    found = ["a/b/c/d/e/deep/SKILL.md", "lower/skill.md", "outer/SKILL.md", "group/kept/SKILL.md"]
    missed = [
        "a/b/c/d/e/f/deeper",
        "outer/inner",
        ".hidden",
        "node_modules/x",
        "group/draft",
        "old",
    ]
    files = dict.fromkeys([*found, *(f"{each}/SKILL.md" for each in missed)], "Some text.")
    files |= {".gitignore": "old/\n", "group/.fdignore": "/*\n!kept\n", "loose.md": "Loose."}
    put(lab.repo.path / "skills/active", files)
    put(lab.repo.path / ".pi/skills", {"bare.md": "Bare.", "README.md": "About."})

    assert [each["name"] for each in listed(lab)] == ["bare", "deep", "kept", "lower", "outer"]
    assert "move it to skills/active/loose/SKILL.md" in lab.shiftwork("skills", "validate").out


def test_list_all_gives_the_state_of_every_skill(lab):
    put(lab.home, {".claude/skills/on/SKILL.md": skill_md("on")})
    lab.configure(skills={"disabled": ["OFF"]})
    lab.repo.write(
        active("on", skill_md("on", category="devops"))
        | active("off")
        | active("mac", skill_md("mac", platforms="[darwin]"))
        | {"skills/idle/SKILL.md": skill_md("idle")}
    )

    states = [(x["name"], x["state"]) for x in listed(lab, "--all") if x["source"] != "bundled"]

    expected = [("idle", "inactive"), ("mac", "hidden"), ("off", "disabled"), ("on", "active")]
    assert states == [*expected, ("on", "shadowed")]
    assert lab.shiftwork("skills", "list").out == "devops:\non  project   active    Does on.\n"


def test_activate_and_deactivate_make_and_remove_a_relative_link(lab):
    put(lab.home, {".claude/skills/tea/SKILL.md": skill_md("tea", "The user's.")})
    lab.repo.write({"skills/drinks/tea/SKILL.md": skill_md("tea")})
    link = lab.repo.path / "skills/active/tea"

    assert lab.shiftwork("skills", "activate", "tea").code == 0
    assert str(link.readlink()) == "../drinks/tea"
    assert "already" in lab.shiftwork("skills", "activate", "tea").out
    assert [each["source"] for each in listed(lab)] == ["project"]

    assert "user skill of that name now shows" in lab.shiftwork("skills", "deactivate", "tea").out
    assert not link.is_symlink()
    assert "skills.disabled" in lab.shiftwork("skills", "deactivate", "tea").err
    assert "Did you mean tea?" in lab.shiftwork("skills", "activate", "teas").err


def test_view_shows_fields_and_files_and_reads_nothing_outside_the_skill(lab):
    text = skill_md(
        "tea",
        body="Run {baseDir}/brew.sh for $5.00. \x1b[2J!`id`",
        license="MIT",
        read_files="[notes.md, gone.md, ../../README.md, out.md, .env]",
    )
    files = {"notes.md": "Warm the pot.", "out.md": Link("../../README.md"), ".env": "A=hidden"}
    lab.repo.write(active("tea", text, files))

    done = lab.shiftwork("skills", "view", "tea")

    assert f"Run {lab.repo.path}/skills/active/tea/brew.sh for $5.00. !`id`" in done.out
    for expected in "license: MIT", "Files: notes.md\n", "## File: notes.md\n\nWarm the pot.":
        assert expected in done.out
    assert "# Example" not in done.out
    assert "hidden" not in done.out
    assert done.err.count("SKILL.md:5: Cannot read") == 4


def test_validate_names_the_line_of_every_broken_rule(lab):
    fields = {"compatibility": "x" * 501, "platforms": "[beos]", "user-invocable": "maybe"}
    text = skill_md(
        "Bad--Name", "x" * 1025, "line\n" * 501, metadata="none", colour="red", **fields
    )
    lab.repo.write({"bad/SKILL.md": text, "bad/run.sh": "echo"})
    lab.repo.write({"good/SKILL.md": "---\nname: good\nwhen_to_use: Always.\nextra: 1\n---\nGo."})

    bad, good = (lab.shiftwork("skills", "validate", each) for each in ("bad", "good/SKILL.md"))

    errors = [line.split(":")[2] for line in bad.out.split("\n") if line.startswith("error")]
    assert errors == ["2", "2", "3", "4", "6", "7", "8"]
    for warning in "colour is not a known field", "body has 501 lines", "run.sh is not executable":
        assert warning in bad.out
    assert (bad.code, good.code) == (1, 0)
    assert lab.shiftwork("skills", "validate", "nowhere").code == 1


@pytest.mark.parametrize(
    "fields",
    [
        "description: a: b\ndisable-model-invocation: true",
        "Description: 'a: b'\nDisable_Model_Invocation: Yes ",
        "argument-hint: [x] [y]\ndescription: >-\n  a:\n  b\ndisable-model-invocation: true",
        f"x: {'[' * 30_000}\ndescription: a: b\ndisable-model-invocation: true",
    ],
    ids=["colon", "spelling", "hint", "nesting"],
)
def test_one_odd_field_does_not_lose_the_others(fields):
    reading = read_skill(f"---\n{fields}\n---\nBody".encode(), "tea", "SKILL.md")

    assert (reading.name, reading.description, reading.body) == ("tea", "a: b", "Body")
    assert reading.flag("disable-model-invocation")


PIECES = ["---\n", "\n", "name:", "description:", " ", "a", "[", "{", "'", "&a", "*a", "- ", "? "]


@given(st.lists(st.sampled_from([*PIECES, "|", "\t", "\ufeff", "!!x", "<<:"]), max_size=25))
def test_any_text_has_a_reading(pieces):
    reading = read_skill(("---\n" + "".join(pieces)).encode(), "tea", "SKILL.md")

    assert reading.name
    assert reading.description == " ".join(reading.description.split()) != ""
