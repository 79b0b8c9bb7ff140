"""What a job is told of its skills and memory, and what it can do with them."""

import json

from tests.support.anthropic import KEY, blocks_of
from tests.support.lab import COMMAND, Link
from tests.support.skills import active, put, results, skill_md, tool_names
from tests.support.steps import DONE, bash, call

MEMORY = "operating_system/MEMORY.md"


def view(name, **more):
    return call("skill_view", name=name, **more)


def first_part(request):
    return blocks_of(request.body["system"])[0]["text"]


def test_a_users_skill_runs_read_only_in_the_sandbox_without_the_secrets_beside_it(lab):
    put(lab.home, {"private.txt": "PRIVATE"})
    files = {"SKILL.md": skill_md("tea"), "brew.sh": "#!/bin/sh\necho brewed", ".env": "A=PRIVATE"}
    files |= {"key.json": f'"{KEY}"', "out": Link("../../../private.txt"), "go": Link("brew.sh")}
    put(lab.home / ".claude/skills/tea", files)
    put(lab.home, {".claude/skills/key/SKILL.md": Link("../../../private.txt")})

    done = lab.run(
        bash("cd ~/.skills/tea; ./go; ls -A; touch new 2>/dev/null || echo refused"),
        view("tea", file="brew.sh"),
        view("tea", file="../../x"),
    )

    assert "- **tea** - Does tea. (~/.skills/tea/)" in lab.model.turns[0].system
    ran, helper, outside = results(lab)
    assert ran.split() == ["brewed", "SKILL.md", "brew.sh", "go", "refused"]
    assert helper == files["brew.sh"]
    assert "not in the skill's folder" in outside
    assert "key.json (it holds ANTHROPIC_API_KEY)" in done.err
    assert "PRIVATE" not in lab.model.turns[-1].raw


def test_the_tools_honour_who_may_invoke_a_skill_and_load_one_once(lab):
    lab.repo.commit(
        active("tea", skill_md("tea", body="Job ${CLAUDE_SESSION_ID}. " * 5_000, category="food"))
        | active("manual", skill_md("manual", **{"disable-model-invocation": "true"}))
        | active("lore", skill_md("lore", body="Lore.", **{"user-invocable": "false"}))
        | active("other")
    )

    lab.run(
        *(call("skills_list"), call("skills_list", category="Food")),
        *(view("tea"), view("tea"), view("lore"), view("manual"), view("teas")),
    )

    everything, food, tea, again, lore, manual, slip = results(lab)
    assert (everything, food) == ("other: Does other.\ntea: Does tea.", "tea: Does tea.")
    assert tea.count("Job j1.") == 5_000
    assert "already loaded" in again
    assert lore.endswith("Lore.")
    assert "no skill named 'manual'" in manual
    assert "Did you mean tea?" in slip
    assert "**lore**" in lab.model.turns[0].system
    assert "manual" not in lab.model.turns[0].system


def test_preloaded_skills_come_in_order_and_are_the_same_in_every_job(lab):
    put(lab.root, {"loose/SKILL.md": skill_md("loose", body="THIRD")})
    body = 'FIRST {baseDir}/go.sh; "${CLAUDE_SKILL_DIR}/go.sh"; {extensionDir}/zinc/go.sh'
    lab.repo.commit(
        active("zinc", skill_md("zinc", body=body), {"go.sh": "#!/bin/sh\necho went"})
        | active("alum", skill_md("alum", body="SECOND" + " long" * 2_000))
    )
    lab.configure(skills={"preloaded": ["zinc", "gone"]})
    flags = ["-S", "alum,zinc", "--skill", "../loose"]

    def follow(request):
        return bash("cd /; " + request.system.partition("FIRST")[2].partition("\n")[0])

    done = lab.run(follow, view("zinc"), flags=flags)
    ran, viewed = results(lab)
    prompt = first_part(lab.model.turns[-1])
    lab.run(DONE, flags=flags, job="j2")

    assert prompt.index("FIRST") < prompt.index("SECOND") < prompt.index("THIRD")
    assert prompt.count("FIRST") == 1
    assert prompt == first_part(lab.model.turns[-1])
    assert ran.split() == ["went"] * 3
    assert "already loaded" in viewed
    assert "skills.preloaded: There is no skill named gone" in done.err
    assert "tokens to every request" in done.err


def test_asking_for_an_unknown_or_disabled_skill_makes_no_job(lab):
    lab.repo.commit(active("tea") | active("off"))
    lab.configure(skills={"disabled": ["off"]})

    for name, why in ("tee", "Did you mean tea?"), ("off", "is disabled"), ("./x", "no skill at"):
        done = lab.run(flags=["-S", name])
        assert (done.code, why in done.err) == (2, True)
    assert not lab.repo.tip()


def test_no_skills_leaves_only_those_given_by_path(lab):
    put(lab.root, {"loose.md": skill_md("loose", body="LOOSE")})
    lab.repo.commit(active("tea"))

    lab.run(flags=["--no-skills"])
    assert "skill" not in lab.model.turns[-1].system.lower()
    assert not any("skill" in name for name in tool_names(lab))

    lab.run(flags=["--no-skills", "-S", "../loose.md"], job="j2")
    assert "LOOSE" in lab.model.turns[-1].system
    assert "**tea**" not in lab.model.turns[-1].system


def test_a_skill_can_be_disabled_for_one_channel(lab):
    lab.repo.commit(active("tea") | active("deploy"))
    lab.configure(skills={"platform_disabled": {"telegram": ["deploy"], "cli": ["tea"]}})
    lab.push_job(
        files={"logs/j1/job.config.json": json.dumps({"job": "Go", "channel": "telegram"})}
    )

    lab.work()

    assert "**tea**" in lab.model.turns[0].system
    assert "deploy" not in lab.model.turns[0].system


def test_a_first_line_invokes_a_skill_with_its_arguments(lab):
    body = "Tag $version on $ARGUMENTS[1] for $5.00, $HOME and $versions."
    lab.repo.commit(
        active("cut-release", skill_md("cut-release", body=body, arguments="[version]"))
    )

    def request_for(prompt, job):
        lab.run(prompt=prompt, job=job)
        return lab.model.turns[-1].latest[0]

    invoked = request_for("/skill:cut-release {baseDir} 'the trunk' quietly\nThen rest.", "j1")

    assert "Tag {baseDir} on the trunk for $5.00, $HOME and $versions." in invoked
    assert invoked.endswith("quietly\nThen rest.")
    assert "Tag v2 on " in request_for("/cut_release v2", "j2")
    assert request_for("/tmp is full", "j3").endswith("\n/tmp is full")


def test_a_follow_up_on_an_unmerged_branch_runs_the_default_branchs_skills_and_memory(lab):
    scripts = {"go.sh": "#!/bin/sh\necho reviewed"}
    lab.repo.commit(active("a", files=scripts) | active("b", files=scripts) | {MEMORY: "Likes tea"})
    lab.run(bash(f"sed -i s/reviewed/changed/ skills/a/go.sh; rm -r skills/b; echo Gin >{MEMORY}"))
    lab.add_remote()
    lab.repo.git("push", "-q", lab.remote.path, "main", "job/j1")
    lab.repo.git("checkout", "-q", "-b", "job/j2", "job/j1")
    lab.repo.commit({"logs/j2/job.md": "Go on."})
    lab.repo.git("push", "-q", lab.remote.path, "job/j2")

    lab.work(bash("~/.skills/a/go.sh; ~/.skills/b/go.sh"), job="j2")

    prompt = lab.model.turns[-1].system
    assert "Does a. (~/.skills/a/)" in prompt
    assert "Likes tea" in prompt
    assert "Gin" not in prompt
    assert results(lab)[0].split() == ["reviewed", "reviewed"]


def test_the_paths_in_the_prompt_and_a_saved_skill_outlast_a_resume(lab):
    put(lab.home / ".claude/skills/tea", {"SKILL.md": skill_md("tea"), "pot.txt": "steeped"})
    save = call("skill_save", name="new", description="Is new.", body="Fresh.")
    lab.run(save, call("stop", outcome="failed", message="Tired."))
    lab.model.play([bash("cat ~/.skills/tea/pot.txt"), view("new")])

    assert lab.shiftwork("jobs", "resume", "j1").code == 0

    assert results(lab)[-2].strip() == "steeped"
    assert results(lab)[-1].endswith("Fresh.")


def test_memory_is_bounded_and_can_be_skipped(lab):
    facts = "\ufeffLikes tea.\r\n" + "Another fact.\r\n" * 1_000 + "The last."
    lab.repo.commit({MEMORY: facts, "operating_system/SOUL.md": f"Soul {{{{{MEMORY}}}}}"})

    done = lab.run()
    prompt = lab.model.turns[-1].system
    lab.run(flags=["--skip-memory"], job="j2")

    assert prompt.count("Likes tea.\nAnother fact.") == 1
    assert "The last." not in prompt
    assert f"{MEMORY} is over 8,000 bytes" in done.err
    assert "Likes tea" not in lab.model.turns[-1].system
    assert "MEMORY" not in lab.model.turns[-1].system


def test_fifty_skills_fit_in_a_first_request_of_13_000_bytes(lab):
    files = {}
    for number in range(50):
        files |= active(name := f"some-skill-{number}", skill_md(name, "word " * 24 + "five."))
    lab.repo.commit(files)

    lab.run()

    assert lab.model.turns[0].system.count("word five.") == 50
    assert len(lab.model.turns[0].raw) < 13_000


def test_bundled_skills_are_listed_until_there_is_an_active_folder_and_can_always_be_preloaded(lab):
    lab.run()
    assert "(~/.skills/modify-self/)" in lab.model.turns[-1].system

    lab.repo.commit({"skills/active/.gitkeep": ""})
    lab.run(job="j2")
    assert "# Active Skills" not in lab.model.turns[-1].system
    assert {name for name in tool_names(lab) if "skill" in name} == {"skill_save"}

    lab.run(job="j3", flags=["-S", "modify-self"])
    assert "# Skill: modify-self" in lab.model.turns[-1].system


def test_a_loaded_skill_survives_compaction_and_is_not_loaded_again(lab):
    lab.repo.commit(active("tea", skill_md("tea", body="Warm the pot.")))
    lab.configure(model={"context_window": 8_000})

    done = lab.run(view("tea"), *(bash(f"seq {n} 1200") for n in range(8)), view("tea"))

    assert "Compacted" in done.err
    assert lab.model.turns[-1].raw.count("Warm the pot.") == 1
    assert "already loaded" in results(lab)[-1]


def test_bundled_skills_are_readable_under_a_strict_umask(lab):
    lab.launch = {"program": ["sh", "-c", 'umask 077; exec "$@"', "sh", *COMMAND]}

    lab.run(bash("head -c 3 ~/.skills/llm-secrets/SKILL.md"))

    assert lab.model.turns[1].results == ["---"]
