"""The skills that Shiftwork ships, run by a job against stand-ins for their services."""

import base64
import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from tests.support.bundled import SKILLS, add_skill, assert_failures, only, outputs
from tests.support.processes import running
from tests.support.programs import require_program
from tests.support.steps import bash, call
from tests.support.web import BRAVE_KEY, GROQ_KEY, Brave, Groq, Site, YouTube

NAMES = "brave-search browser-tools llm-secrets modify-self transcribe youtube-transcript"
PROSE = "<p>" + "Warm the pot, then add one spoon of leaves for each cup, and wait. " * 9 + "</p>"
ARTICLE = f"""<title>Brewing</title><nav><a href="/login">Log in</a></nav><script>track()</script>
<article><h2>Method</h2><p>See <a href="kettles">kettles</a>.<img src="data:image/png;base64,AA">
<pre><code class="language-sh">brew  --hot\n  pour</code></pre>{PROSE * 10}</article>
<footer>All rights reserved</footer>"""
PAGES = {
    "/old": (301, b"", {"Location": "/guide/brewing"}),
    "/guide/brewing": ARTICLE,
    "/latin": (200, b"<meta charset=iso-8859-1><p>Th\xe9", {"Content-Type": "text/html"}),
    "/notes.txt": (200, b"\xef\xbb\xbfa_b <c>", {"Content-Type": "text/plain"}),
    "/menu.pdf": (200, b"%PDF-1.7", {"Content-Type": "application/pdf"}),
    "/app": "<div id=app></div><script>draw()</script>",
    "/huge": (200, b"a" * (11 << 20), {"Content-Type": "text/plain"}),
    "/local": (302, b"", {"Location": "file:///dev/null"}),
}
VIDEOS = {
    "-tea_4-Two0": {
        ("de", ""): [(0, "Tee")],
        ("en", "asr"): [(0, "tee")],
        ("en-GB", ""): [
            (0.4, "It&#39;s <i>tea</i>\n&amp; cake"),
            (3, " "),
            (65.9, "1 &lt; 2"),
            (600, "Ten"),
            (3725, "Bye"),
        ],
    },
    "automatic00": {("fi", "asr"): [(1, "teetä")]},
    "uncaptioned": {},
    "emptytrack0": {("en", ""): []},
    "botchecked0": {"status": "LOGIN_REQUIRED", "reason": "Sign in to confirm you're not a bot"},
}


@pytest.mark.parametrize("name", NAMES.split())
def test_a_skill_costs_one_short_line_and_no_install(name):
    fields = yaml.safe_load((SKILLS / name / "SKILL.md").read_text().split("---")[1])
    manifest = SKILLS / name / "package.json"

    assert fields["name"] == name
    assert len(fields["description"]) < 90
    assert not manifest.exists() or "dependencies" not in json.loads(manifest.read_text())


def test_every_script_is_documented_and_executable_after_a_wheel_install(installed):
    [shipped] = (
        Path(installed[0]).parents[1].glob("lib/*/site-packages/runner/default_agent/skills")
    )
    scripts = {*shipped.glob("*/*.js"), *shipped.glob("*/*.sh")}
    documented = {
        page.with_name(name)
        for page in shipped.glob("*/SKILL.md")
        for name in re.findall(r"\{baseDir\}/(\S+)", page.read_text())
    }

    assert len(scripts) == 12
    assert scripts == documented
    assert all(os.access(script, os.X_OK) for script in scripts)
    assert len([*shipped.glob("*/lib/*")]) == len([*SKILLS.glob("*/lib/*")])


def test_the_copies_of_a_shared_file_are_the_same():
    versions = defaultdict(set)
    for path in SKILLS.glob("*/lib/*"):
        versions[path.name].add(path.read_bytes())

    assert {len(each) for each in versions.values()} == {1}


@pytest.fixture
def site():
    with Site(PAGES) as site:
        yield site


@pytest.fixture
def brave(lab, site):
    first = {"title": "Tea &amp; you", "url": f"{site.url}/old", "age": "2 days ago"}
    first["description"] = "It&#x27;s <strong>tea</strong> in a Vec&lt;u8&gt;"
    others = [
        {"title": f"Tea {n}", "url": f"{site.url}/gone", "description": ""} for n in range(30)
    ]
    add_skill(lab, "brave-search")
    with Brave([first, *others]) as brave:
        lab.env |= {"AGENT_LLM_BRAVE_API_KEY": BRAVE_KEY, "AGENT_LLM_BRAVE_API_URL": brave.url}
        yield brave


def test_search_prints_result_blocks_and_outlasts_a_rate_limit(lab, brave, site):
    brave.rate_limited = 1

    plain, many, nothing = outputs(
        lab,
        "search.js 'tea & \"cake\"' 茶",
        "search.js -n 50 tea --country de --freshness 2026-01-01to2026-02-01",
        "search.js coffee --freshness pw",
    )

    assert plain.startswith(
        f"--- Result 1 ---\nTitle: Tea & you\nLink: {site.url}/old\nAge: 2 days ago\n"
        "Snippet: It's tea in a Vec<u8>\n\n--- Result 2 ---\n"
    )
    assert (plain.count("--- Result"), many.count("--- Result")) == (5, 20)
    assert nothing == "No results found."
    assert brave.queries[:2] == [
        {"q": 'tea & "cake" 茶', "count": "5", "country": "US"},
        {"q": "tea", "count": "20", "country": "DE", "freshness": "2026-01-01to2026-02-01"},
    ]


def test_pages_become_markdown_and_one_dead_link_spoils_no_other(lab, brave, site):
    found, page, latin, text, empty = outputs(
        lab,
        "search.js tea -n 2 --content",
        *(f"content.js {site.url}/{path}" for path in ("old", "latin", "notes.txt", "app")),
    )

    first, second = re.findall(r"Content:\n(.*?)(?:\n\n--- Result|$)", found, re.DOTALL)
    assert len(first) == 5000
    assert second == f"({site.url}/gone answered HTTP 404.)"
    assert page.startswith(
        f"# Brewing\n\n## Method\n\nSee [kettles]({site.url}/guide/kettles).\n\n"
        "```sh\nbrew  --hot\n  pour\n```\n\nWarm the pot"
    )
    assert page.endswith("and wait.")
    assert (latin, text) == ("Thé", "a_b <c>")
    assert "use browser-tools" in empty


def test_each_search_failure_names_its_cause(lab, brave, site):
    offline = f"NPM_CONFIG_REGISTRY={site.url}"

    assert_failures(
        lab,
        {
            "search.js": 'Usage: search.js "query"',
            "search.js tea -n many": "-n takes a number",
            "search.js tea --freshness today": "--freshness cannot be today",
            "search.js tea --country XX": "country: should be a country",
            "BRAVE_API_KEY= search.js tea": "put AGENT_LLM_BRAVE_API_KEY in .env",
            "BRAVE_API_KEY=old search.js tea": "Brave refused BRAVE_API_KEY",
            f"BRAVE_API_URL={site.url} search.js tea": "Brave answered HTTP 404",
            f"{only('curl')} search.js tea": "Node.js is missing",
            f"{only('node')} search.js tea": "curl is missing",
            "content.js README.md": "Usage: content.js URL",
            f"content.js {site.url}/menu.pdf": "is application/pdf, not a page",
            f"content.js {site.url}/huge": "more than 10 MB",
            f"content.js {site.url}/local": 'Protocol "file"',
            f"{only('node', 'curl')} content.js {site.url}/old": "npm is missing",
            f"{offline} content.js {site.url}/old": "needs the npm registry",
        },
    )


@pytest.fixture
def groq(lab):
    add_skill(lab, "transcribe")
    lab.repo.commit({'a "b";c,d.OGA': b"OggS\0\xff\r\n", "fake.mp3": "Text", "empty.wav": ""})
    with Groq() as groq:
        lab.env |= {"AGENT_LLM_GROQ_API_KEY": GROQ_KEY, "AGENT_LLM_GROQ_BASE_URL": groq.url}
        yield groq


def test_transcribe_uploads_a_voice_note_with_the_key_on_no_command_line(lab, groq):
    exposed = []
    groq.on_request = lambda: exposed.append(running(GROQ_KEY))
    groq.rate_limited = 1

    assert outputs(lab, "transcribe.sh a*.OGA") == ["Put the kettle on."]
    assert groq.uploads == [
        {"file": b"OggS\0\xff\r\n", "model": b"whisper-large-v3-turbo", "response_format": b"text"}
    ]
    assert exposed == [False, False]


def test_each_transcription_failure_names_its_cause(lab, groq):
    assert_failures(
        lab,
        {
            "transcribe.sh": "Usage: transcribe.sh AUDIO-FILE",
            "transcribe.sh gone.mp3": "Cannot read the file gone.mp3",
            "transcribe.sh empty.wav": "empty.wav is empty",
            "transcribe.sh README.md": "Convert it: ffmpeg",
            "transcribe.sh fake.mp3": "is it a valid media file?",
            "truncate -s 26M ~/long.wav; transcribe.sh ~/long.wav": "Split it: ffmpeg",
            "GROQ_API_KEY= transcribe.sh fake.mp3": "put AGENT_LLM_GROQ_API_KEY in .env",
            "GROQ_API_KEY=old transcribe.sh fake.mp3": "Groq refused GROQ_API_KEY",
            f"{only('bash', 'wc', 'tr')} transcribe.sh fake.mp3": "curl is missing",
        },
    )


@pytest.fixture
def youtube(lab):
    add_skill(lab, "youtube-transcript", package_type="module")
    with YouTube(VIDEOS) as youtube:
        lab.env["AGENT_LLM_YOUTUBE_URL"] = youtube.url
        yield youtube


def test_a_transcript_has_timed_lines_from_the_best_captions(lab, youtube):
    *same, german, automatic = outputs(
        lab,
        "transcript.js -tea_4-Two0",
        "transcript.js 'https://www.youtube.com/watch?list=1&v=-tea_4-Two0&t=5s'",
        "transcript.js 'https://youtu.be/-tea_4-Two0?si=x'",
        "transcript.js -tea_4-Two0 --lang de",
        "transcript.js youtube.com/shorts/automatic00",
    )

    assert set(same) == {"[0:00] It's tea & cake\n[1:05] 1 < 2\n[10:00] Ten\n[1:02:05] Bye"}
    assert (german, automatic) == ("[0:00] Tee", "[0:01] teetä")


def test_each_transcript_failure_names_its_cause(lab, youtube):
    assert_failures(
        lab,
        {
            "transcript.js": "Usage: transcript.js VIDEO-ID-OR-URL",
            "transcript.js youtu.be/automatic000": "is not the id or address",
            "transcript.js deleted0000": "This video is unavailable",
            "transcript.js uncaptioned": "has no captions",
            "transcript.js emptytrack0": "but sent none",
            "transcript.js botchecked0": "blocks most cloud addresses",
            "transcript.js automatic00 --lang de": "Choose from: fi",
        },
    )


BLOB = json.dumps({"SHOP_PASSWORD": "made-up-password", "MAPS_KEY": "made-up-maps-key"})


@pytest.mark.parametrize("blob", [BLOB, base64.encodebytes(BLOB.encode()).decode(), f"'{BLOB}'"])
def test_llm_secrets_lists_every_usable_name_and_no_value(lab, blob):
    add_skill(lab, "llm-secrets")
    env = {"LLM_SECRETS": blob, "AGENT_LLM_EXTRA": "made-up-extra", "AGENT_BANK": "made-up-bank"}

    in_job, from_blob = outputs(
        lab, "llm-secrets.js", "unset SHIFTWORK_LLM_SECRET_NAMES; llm-secrets.js", env=env
    )

    assert in_job == "EXTRA\nMAPS_KEY\nSHOP_PASSWORD"
    assert from_blob == "MAPS_KEY\nSHOP_PASSWORD"


def test_llm_secrets_explains_an_empty_list_and_never_quotes_a_broken_blob(lab):
    add_skill(lab, "llm-secrets")

    empty, broken = outputs(lab, "llm-secrets.js", "LLM_SECRETS='{\"A\": hunter2}' llm-secrets.js")

    assert "shiftwork secrets set NAME --llm" in empty
    assert "not a JSON object" in broken
    assert "hunter2" not in broken


def test_a_project_with_no_skills_runs_a_bundled_script_from_where_the_view_says(lab):
    require_program("node")

    def run_it(request):
        return bash(re.search(r"/\S+/llm-secrets\.js", request.results[-1])[0])

    _, names = outputs(
        lab, call("skill_view", name="llm-secrets"), run_it, env={"LLM_SECRETS": BLOB}
    )

    assert names == "MAPS_KEY\nSHOP_PASSWORD"
    assert all(f"**{name}**" in lab.model.turns[0].system for name in NAMES.split())
