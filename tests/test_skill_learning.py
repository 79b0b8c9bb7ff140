"""`skill_save` and `shiftwork skills save`."""

from hypothesis import given
from hypothesis import strategies as st

from runner.skills.frontmatter import read_skill
from runner.skills.saving import compose
from tests.support.skills import active, listed, put, results, skill_md
from tests.support.steps import bash, call, text


def save(name, description="Does it.", body="Step one.", **more):
    return call("skill_save", name=name, description=description, body=body, **more)


def test_saved_skills_reach_later_jobs_only_once_they_are_merged(lab):
    old = skill_md("deploy", "Ships: fast", "Old way.", license="MIT", platforms="linux")
    lab.repo.commit(active("deploy", old, {"go.sh": "#!/bin/sh\n"}))
    description = 'Cuts a release: "safely"\n# or not'
    read_both = [call("skill_view", name=name) for name in ("deploy", "cut-a-release")]

    saved = lab.run(
        save("Cut a Release!", description),
        save("deploy"),
        save("deploy", body="New way.", overwrite=True),
        *read_both,
    )
    renamed, refused, _, deploy, release = results(lab)
    assert "under the name cut-a-release" in renamed
    assert "overwrite: true" in refused
    assert (deploy.endswith("New way."), release.endswith("Step one.")) == (True, True)
    assert saved.json["files_changed"] == [
        *("skills/active/cut-a-release", "skills/cut-a-release/SKILL.md"),
        "skills/deploy/SKILL.md",
    ]
    assert lab.repo.show("skills/active/cut-a-release") == "../cut-a-release"

    lab.run(*read_both, bash("cat skills/deploy/SKILL.md"), job="j2")
    assert "cut-a-release" not in lab.model.turns[-1].system
    assert results(lab)[0].endswith("Old way.")
    assert "no skill named" in results(lab)[1]
    assert results(lab)[2].strip() == old.strip()

    lab.repo.git("merge", "-q", "job/j1")
    lab.run(*read_both, job="j3")
    assert '**cut-a-release** - Cuts a release: "safely" # or not' in lab.model.turns[-1].system
    assert results(lab)[0].endswith('license: MIT\nplatforms: ["linux"]\nFiles: go.sh\n\nNew way.')
    assert results(lab)[1].endswith("Step one.")
    assert lab.shiftwork("skills", "validate").code == 0


def test_what_cannot_be_a_skill_is_refused_and_nothing_is_written(lab):
    names = [save(name) for name in ("../..", "Active", "")]

    done = lab.run(*names, save("a", " "), save("b", body="\n"), save("c", "x" * 1025))

    reasons = ["cannot be a skill's name"] * 3 + ["is blank"] * 2 + ["over 1,024 characters"]
    assert all(why in said for why, said in zip(reasons, results(lab), strict=True))
    assert done.json["status"] == "no_change"


def test_refining_a_users_skill_copies_it_and_leaves_the_bundled_ones_active(lab):
    files = {"SKILL.md": skill_md("tea"), "go.sh": "#!/bin/sh\n", ".env": "A=1"}
    put(lab.home / ".claude/skills/tea", files)
    before = {each["name"]: each["source"] for each in listed(lab)}

    def refine(request):
        folder = request.results[0].partition("Folder: ")[2].partition("\n")[0]
        return save("tea", body=f"Run {folder}/go.sh", overwrite=True)

    lab.run(call("skill_view", name="tea"), refine)
    lab.repo.git("merge", "-q", "job/j1")

    assert {each["name"]: each["source"] for each in listed(lab)} == before | {"tea": "project"}
    assert "bundled" in before.values()
    assert lab.repo.show("skills/tea/SKILL.md").endswith("Run {baseDir}/go.sh\n")
    assert (lab.repo.path / "skills/tea/go.sh").stat().st_mode & 0o100
    assert "skills/tea/.env" not in lab.repo.files()


def test_the_model_is_told_when_git_would_drop_a_saved_skill(lab):
    lab.repo.commit({".gitignore": "skills/\n"})

    lab.run(save("tea"))

    assert "git ignores skills/tea/SKILL.md" in results(lab)[0]


@given(st.text(max_size=60), st.sampled_from(["tea", "true", "1", "null"]))
def test_any_description_is_saved_as_valid_frontmatter(description, name):
    reading = read_skill(compose(name, f"{description}.", "Body", None), "x", "SKILL.md")

    assert (reading.name, reading.faults, reading.body) == (name, (), "Body")
    if description.isprintable():
        assert reading.description == " ".join(f"{description}.".split())


def test_a_finished_job_is_distilled_without_putting_its_transcript_on_a_branch(lab):
    lab.add_remote(http=True)
    lab.repo.git("remote", "add", "origin", lab.remote_url)
    long_steps = [bash(f"echo {number} # {'x ' * 1_000}") for number in range(45)]
    lab.run(bash("echo CONFIDENTIAL") + sum(long_steps[1:], long_steps[0]), text("At last."))
    lab.model.play([save("echoing")])

    done = lab.shiftwork("skills", "save", "j1", "the echo trick", "--id", "j2", "--json")

    assert done.code == 0, done.err
    request = lab.model.turns[-1]
    assert "echo CONFIDENTIAL" in request.system
    assert "[model] At last." in request.system
    assert len(request.system) < 45_000
    assert "Hint: the echo trick" in request.raw
    assert "skills/echoing/SKILL.md" in done.json["files_changed"]
    assert "CONFIDENTIAL" not in lab.repo.git("log", "-p", "job/j2")
    assert "Warning" not in done.err


def test_a_saved_skill_cannot_hide_a_group_of_skills(lab):
    lab.repo.commit({"skills/active/group/inner/SKILL.md": "Does a thing."})

    done = lab.run(call("skill_save", name="group", description="A.", body="B.", overwrite=True))

    assert "holds other skills" in lab.model.turns[1].results[0]
    assert done.json["status"] == "no_change"
