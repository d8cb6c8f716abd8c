"""AGENTS.md and skills."""

import os

import pytest

from tenuto import Compaction, ContextRewritten, workspace_tools
from tenuto.testing import ScriptedModel, call
from tests.plugins.common import run, texts, tool_names, warnings
from tests.support.runs import echo

SKILL = "---\nname: release\ndescription: Cut a release.\n---\nTag it, then read steps.md.\n"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def visit(workspace, script=("Done.",), **settings):
    return run(script, tools=workspace_tools(workspace, **settings))


def test_instructions_are_read_from_the_repositorys_root_down(tmp_path):
    files = {"AGENTS.md": "<above>", "r/.git": "", "r/AGENTS.md": "<root>", "r/CLAUDE.md": "<passed over>"}
    files |= {"r/a/claude.md": "<middle>", "r/a/b/Agents.MD": "<own>", "r/a/b/c/AGENTS.md": "<below>"}
    write(tmp_path, files)
    lines = visit(tmp_path / "r/a/b").requests[0].system.splitlines()
    assert [line for line in lines if line.startswith("<")] == ["<root>", "<middle>", "<own>"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_work_however_they_were_saved(tmp_path, encoding):
    files = {"AGENTS.md": "Écris\nbien.", "skills/r/skill.md": SKILL.replace("Cut", "Crée")}
    write(tmp_path, {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()})
    system = visit(tmp_path).requests[0].system
    assert "Écris\nbien." in system and "- release: Crée a release." in system


def test_instructions_outlast_a_summary(tmp_path):
    write(tmp_path, {"AGENTS.md": "Always use tabs."})
    steps = iter([*(call("echo", text=f"word{n} ", times=300) for n in range(20)), "Done."])
    model = ScriptedModel(lambda r: "Summary." if r.text_only else next(steps), context_window=8_000)
    played = run(model, tools=[echo, workspace_tools(tmp_path)], compaction=Compaction(mask=False))
    assert "summary" in [event.kind for event in played.of(ContextRewritten)]
    assert played.result.ok and all("Always use tabs." in request.system for request in played.requests)


def test_long_instructions_are_cut_to_fit_and_the_nearest_come_first(tmp_path):
    write(tmp_path, {".git": "", "AGENTS.md": "rule " * 100_000, "a/AGENTS.md": "The near rule."})
    played = run(ScriptedModel(["Done."], context_window=8_000), tools=workspace_tools(tmp_path / "a"))
    assert played.result.ok and "The near rule." in played.requests[0].system
    assert f"characters of {tmp_path}/AGENTS.md fit" in warnings(played)[0]


@pytest.mark.parametrize("kind", ["outside", "denied", "pipe", "loop", "huge"])
def test_a_file_that_should_not_be_read_is_skipped_with_a_warning(tmp_path, kind):
    write(tmp_path, {"private": "PRIVATE", "w/.env": "PRIVATE", "w/CLAUDE.md": "The other file."})
    path = tmp_path / "w/AGENTS.md"
    if kind == "pipe":
        os.mkfifo(path)
    elif kind == "huge":
        path.write_text("PRIVATE" * 200_000)
    else:
        path.symlink_to({"outside": "../private", "denied": ".env", "loop": "AGENTS.md"}[kind])
    played = visit(tmp_path / "w", deny=["read_file(.env)"])
    assert "PRIVATE" not in played.requests[0].system and "The other file." in played.requests[0].system
    assert str(path) in warnings(played)[0]


def test_a_skill_is_listed_by_description_and_read_when_needed(tmp_path):
    write(tmp_path, {".git": "", "w/x": "", "other.md": "No."})
    write(tmp_path / ".agents/skills/release", {"SKILL.md": SKILL, "steps.md": "Step one."})
    files = ["", "steps.md", "../../../other.md", "absent.md"]
    calls = [*(call("read_skill", name="release", file=file) for file in files), call("read_skill", name="x")]
    played = visit(tmp_path / "w", [calls, "Done."])
    system = played.requests[0].system
    assert "- release: Cut a release." in system and "Tag it" not in system
    body, steps, outside, absent, unknown = texts(played)
    assert "Tag it" in body and "../.agents/skills/release" in body and steps == "Step one."
    assert "inside the skill's folder" in outside and "No such file" in absent and "release" in unknown


def test_a_workspace_with_neither_adds_nothing(tmp_path):
    played = visit(tmp_path)
    assert "read_skill" not in tool_names(played) and "project's" not in played.requests[0].system


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("description: Use when: it's time", "- folder: Use when: it's time"),
        ("description: Does x.\n  Use when: y", "- folder: Does x. Use when: y"),
        ("description: `git` recipes\nargument-hint: [file] [line]", "- folder: `git` recipes"),
        ('name:\ttabbed\ndescription:\t"Ship it" starts this', '- tabbed: "Ship it" starts this'),
        ("name:\xa0pasted\ndescription: \x1b[1mBold", "- pasted: Bold"),
        ("Name: 12\nDescription: >\n  Two\n  lines", "- 12: Two lines"),
    ],
)
def test_headers_as_people_write_them_are_understood(tmp_path, header, line):
    write(tmp_path, {".claude/skills/folder/SKILL.md": f"\n---\n{header}\n---"})
    assert f"\n{line}\n\n" in visit(tmp_path).requests[0].system


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Just text.", "line 1: it must start"),
        ("---\nname: a\n---\n", "line 2: it needs a description"),
        ("---\nname: a\ndescription: [open\n---\n", "line 3: not valid YAML"),
        ("---\ndescription: Use when:\n  asked\ntools: [a\n---\n", "line 4: not valid YAML"),
        ("---\nname: a\ndescription: b\n\tc: d\n---\n", "line 4: not valid YAML"),
        ("---\nname: a\ndescription: [a, b]\n---\n", "line 3: the description must be text"),
        ("---\na: " + "[" * 600 + "\n---\n", "line 2: not valid YAML"),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_skill_is_named_by_file_and_line_and_skipped_alone(tmp_path, text, fault):
    write(tmp_path, {"skills/bad/SKILL.md": text, "skills/release/SKILL.md": SKILL})
    played = visit(tmp_path)
    assert f"{tmp_path}/skills/bad/SKILL.md, {fault}" in warnings(played)[0]
    assert "follow it.\n- release: Cut a release.\n\n" in played.requests[0].system


def notices(played):
    return [message.content for message in played.result.messages if message.role == "notice"]


@pytest.mark.parametrize(
    "work",
    [
        call("write_file", file_path="web/ui/a.js", content=""),
        call("list_files", path="web"),
        call("shell", command="cd web && true"),
    ],
    ids=lambda work: work.name,
)
def test_a_subfolders_instructions_arrive_once_when_the_model_works_there(tmp_path, work):
    write(tmp_path, {"web/AGENTS.md": "Use tabs.", "api/AGENTS.md": "Use spaces.", ".gitignore": "lib/\n"})
    write(tmp_path, {"lib/x/AGENTS.md": "Another project's.", "lib/x/a": ""})
    script = [work, work, call("read_file", path="lib/x/a"), "Done."]
    played = run(script, tools=workspace_tools(tmp_path, permissions="all", sandbox="off"))
    assert (
        "Use tabs." not in str(played.requests[0]) and "Use tabs." in played.requests[1].messages[-1].content
    )
    assert len(notices(played)) == 1


def test_imports_are_followed_once_and_only_inside_the_repository(tmp_path):
    text = "See @docs/style.md. Not `@docs/no.md`, ann@docs/no.md or @ann. @../out.md @gone.md"
    write(tmp_path, {"out.md": "Outside.", "in/CLAUDE.md": text, "in/docs/no.md": "Never."})
    write(tmp_path, {"in/docs/style.md": "Use tabs. @more.md", "in/docs/more.md": "Be brief. @style.md"})
    played = run(["Done."], tools=workspace_tools(tmp_path / "in"))
    system = played.requests[0].system
    assert [system.count(words) for words in ("Use tabs.", "Be brief.", "Never.", "Outside.")] == [1, 1, 0, 0]
    assert "leads outside" in warnings(played)[0] and "gone.md, which does not exist" in warnings(played)[1]


def test_the_users_own_instructions_and_skills_are_found(tmp_path, isolated_home, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    head = "---\ndescription: {}\n{}---\nSteps."
    write(
        isolated_home,
        {
            "AGENTS.md": "Mine. @more.md",
            "more.md": "More of mine.",
            "skills/a/SKILL.md": head.format("First", ""),
        },
    )
    write(
        tmp_path,
        {
            "user/.agents/skills/b/SKILL.md": head.format("Second", ""),
            "user/.claude/skills/c/SKILL.md": head.format("Hidden by the project's", ""),
            "user/.claude/skills/deploy/SKILL.md": head.format("Manual", "disable-model-invocation: true\n"),
            "work/skills/c/SKILL.md": head.format("Third", ""),
            "work/AGENTS.md": "The project's.",
        },
    )
    reads = [call("read_skill", name=name) for name in ("a", "b", "deploy")]
    played = run([reads, "Done."], tools=workspace_tools(tmp_path / "work"))
    system = played.requests[0].system
    assert system.index("More of mine.") < system.index("The project's.") and "deploy" not in system
    assert "- a: First\n- b: Second\n- c: Third" in system
    assert ["Steps." in text for text in texts(played)] == [True, True, False]
