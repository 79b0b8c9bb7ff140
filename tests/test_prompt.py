"""What the model is told before it starts."""

import re

from tests.support.lab import PROJECT, Link


def prompt_of(lab, files):
    lab.repo.commit(files)
    lab.run()
    return lab.model.turns[0].system


def test_a_repository_with_no_agent_gets_the_default_one(lab):
    prompt = prompt_of(lab, {"config/config.yaml": "port: 80", "CLAUDE.md": "Use tabs."})

    assert prompt.startswith((PROJECT / "operating_system/SOUL.md").read_text().strip())
    assert "Use tabs." in prompt


def test_the_agents_files_come_in_order_and_agents_md_beats_claude_md(lab):
    files = {"operating_system/soul.md": "\ufeffSoul\r\n", "config/SOUL.md": "Other soul"}
    files |= {"config/JOB_AGENT.md": "Agent", "AGENTS.md": "Rules", "CLAUDE.md": "Other rules"}

    prompt = prompt_of(lab, files)

    assert re.match(r"Soul\n\nAgent\n\n.*\n\nRules", prompt)
    assert "Other" not in prompt


def test_includes_and_placeholders_expand_within_the_repository(lab):
    (lab.root / "outside.md").write_text("OUTSIDE")
    soul = "{{ docs/a.md }} {{gone.md}} {{../outside.md}} {{out.md}} {{DateTime}} {{x}}\n{{skills}}"
    skill = "---\nname: tea\ndescription: Brews {{docs/a.md}}.\n---\n"

    prompt = prompt_of(
        lab,
        {
            "operating_system/SOUL.md": soul,
            "docs/a.md": "A[{{docs/b.md}}]",
            "docs/b.md": "B[{{docs/a.md}}]",
            "out.md": Link(lab.root / "outside.md"),
            "skills/active/tea/SKILL.md": skill,
        },
    )

    first, *rest = prompt.split("\n")
    expected = (
        r"A\[B\[\]\] {{gone.md}} {{../outside.md}} {{out.md}} \d{4}-\d\d-\d\dT[\d:]{8}Z {{x}}"
    )
    assert re.fullmatch(expected, first)
    assert "- Brews {{docs/a.md}}." in rest
    assert "# Active Skills" in rest
    assert "- **tea** - Brews {{docs/a.md}}." in rest


def test_includes_that_multiply_are_refused(lab):
    levels = {f"{n}.md": f"{{{{{n + 1}.md}}}}" * 10 for n in range(12)}
    lab.repo.commit({"operating_system/SOUL.md": "{{0.md}}", **levels})

    done = lab.run()

    assert "operating_system/SOUL.md makes too large a prompt" in done.json["reason"]
    assert lab.model.requests == []
