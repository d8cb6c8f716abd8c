"""These only ask for a verdict. No command here is run."""

import pytest

from tenuto.tools.builtin.toolset import workspace_tools


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def judge(tools, name, **arguments):
    [tool] = [tool for tool in tools if tool.name == name]
    return tool.permit(tool.validate(arguments))


def verdict(work, command, **settings):
    return judge(workspace_tools(work, **settings), "shell", command=command).decision


@pytest.mark.parametrize(
    ("level", "decisions"),
    [("read", "allow ask ask ask"), ("edit", "allow allow ask ask"), ("all", "allow allow allow allow")],
)
def test_each_level_adds_its_tools_and_none_reaches_outside(work, level, decisions):
    tools = workspace_tools(work, permissions=level)
    (work / "link").symlink_to("..")
    assert [
        judge(tools, "read_file", path="a").decision,
        judge(tools, "write_file", path="a", content="").decision,
        judge(tools, "shell", command="ls").decision,
        judge(tools, "web_fetch", url="https://example.org").decision,
    ] == decisions.split()
    for path in ["../a", "link/a", f"{work}-other/a", "~/a", "new/../../a"]:
        assert judge(tools, "read_file", path=path).decision == "ask"
        assert judge(tools, "write_file", path=path, content="").decision == "ask"


def test_path_rules_open_and_close_places(work):
    (work / "alias").symlink_to("src/keys")
    (work / ".env").symlink_to("settings")
    allow = ["edit_file(src/*)", f"read_file({work.parent}/notes/*)"]
    tools = workspace_tools(
        work, allow=allow, deny=["write_file(src/keys)", "read_file(*.pem)", "grep(.env)"]
    )
    writes = {"src/a/b.py": "allow", "src/../b.py": "ask", "src/keys/k": "deny", "alias/k": "deny"}
    assert {path: judge(tools, "write_file", path=path, content="").decision for path in writes} == writes
    reads = {"../notes/a": "allow", "../other": "ask", "a/b.pem": "deny", ".env": "deny"}
    assert {path: judge(tools, "grep", path=path, pattern="x").decision for path in reads} == reads


def test_what_would_run_code_later_is_read_only_even_before_it_exists(work, monkeypatch):
    monkeypatch.setenv("TENUTO_HOME", str(work / "home"))
    (work / ".git").mkdir()
    (work / ".git/HEAD").touch()
    (work / ".git/config").write_text("[core]\n\thooksPath = .husky\n")
    (work / "alias").symlink_to(".git")
    (work / "tenuto.toml").symlink_to("settings.toml")
    tools = workspace_tools(work, permissions="all", allow=["write_file(*)"])
    paths = ".git/hooks/pre-commit .git/config alias/config a/b/.git/config .GIT/config tenuto.toml"
    for path in [*paths.split(), "settings.toml", ".husky/pre-push", "home/config.toml"]:
        assert judge(tools, "write_file", path=path, content="").decision == "deny", path
    assert judge(tools, "write_file", path=".gitignore", content="").decision == "allow"
    assert judge(tools, "read_file", path=".git/config").decision == "allow"
    assert judge(tools, "read_file", path="home/journal.db").decision == "ask"


ALLOWED = [
    *("git status", "git  status -s", "git status && git diff a* | head -n 5", "git status 2>&1 >/dev/null"),
    *(
        "'git' \"status\"",
        "git status \\\n  -s",
        "git diff 'a; rm b'",
        "git status # && rm x",
        "make test; git diff",
    ),
]
ASKED = [
    *("git status && touch x", "git status; touch x", "git status\ntouch x", "git status & touch x"),
    *("git status | touch x", "git status || touch x", "git statusx", "git", "make test all", "./git status"),
    *("git status $(touch x)", "git status `touch x`", 'git diff "$(touch x)"', "git diff <(touch x)"),
    *("git status > x", "git status >& x", "git status >/dev/null > x", "git diff <<E\nx\nE", "git diff $X"),
    *("PAGER=x git diff", "git status 'open", "git diff {a,b}", "(git status)", "env git status", "# x"),
    *("git status\n\\touch x", "git status \\ #; touch x", "git status\n\\\ntouch x", "git status\rtouch x"),
    *('git diff "a"#; touch x', "git() { touch x; }; git status", "git diff $'a'", "git diff a$[1]"),
]


def test_every_part_of_a_chain_must_be_allowed(work):
    allow = ["shell(git status *)", "shell(git diff *)", "shell(head *)", "shell(make test)"]
    assert [line for line in ALLOWED if verdict(work, line, allow=allow) != "allow"] == []
    assert [line for line in ASKED if verdict(work, line, allow=allow) != "ask"] == []


DENIED = [
    *(
        "git status && rm scratch.txt",
        "rm",
        "/bin/rm x",
        "\\rm x",
        "r''m x",
        "A=1 rm x",
        "ls | xargs -n 1 rm",
    ),
    *("env -u A B=1 rm x", "sudo -u bob nice -n 5 rm x", "timeout 5s rm x", "command rm x", "time rm x"),
    *("sh -c 'ls; rm x'", "bash -lc \"sh -c 'rm x'\"", "bash -o pipefail -c 'rm x'", "eval rm x", "! rm x"),
    *("echo $(rm x)", 'echo "`rm x`"', "(rm x)", "if true; then rm x; fi", "for f in *; do rm $f; done"),
    *("find . -exec rm {} +", "trap 'rm x' EXIT", "env -S 'rm x'", "cat <<E\n$(rm x)\nE", "uv run rm x"),
    *("git push", "git -C . push -f", "git --no-pager push", "flock a rm x", "ls | xargs sh -c 'rm $0'"),
]
UNSURE = [
    *("$X y", "$(echo rm) x", "/bin/r? x", "{rm,x}", "echo rm x | sh", 'eval "$X"', 'sh -c "$X"', "git $X"),
    *("r\\\nm x", "ls\n\\rm x", "cat <<E\n`rm x`\nE", "echo ${a:-`rm x`}", "git >/dev/null push", "ls '"),
    *("echo push | xargs git", "$'\\x72m' x", "bash <<< 'rm x'", "ls;" * 20_000, "env " * 50 + "ls"),
]
HARMLESS = [
    *(
        "echo rm x",
        "git commit -m 'rm x; git push'",
        "git log push",
        "ls > out; echo $(date) $HOME",
        "rmdir x",
    ),
    *("ls | xargs grep rm", "timeout 9 pytest tests/*.py $X", "bash build.sh", "cat > a <<'E'\n`rm x`\nE"),
    *('for f in *.py; do wc -l "$f"; done', "[ -f a ] && . venv/bin/activate", "export A=1", "command -v rm"),
    *("find . -exec grep x {} \\;", "python - <<E\nprint('a')\nE", 'echo "a\n b" $((1 + 2)) ${A:-b}'),
]


def test_a_deny_wins_through_wrappers_and_at_the_top_level(work):
    settings = {"permissions": "all", "allow": ["shell(*)"], "deny": ["shell(rm *)", "shell(git push)"]}
    for lines, expected in ((DENIED, "deny"), (UNSURE, "ask"), (HARMLESS, "allow")):
        assert [line[:60] for line in lines if verdict(work, line, **settings) != expected] == []


@pytest.mark.parametrize(
    ("command", "others"),
    [
        ("git fetch && rm -rf ./tmp", ["rm -rf ./tmp", "git fetch", "git fetch '&&' rm -rf ./tmp"]),
        ("rm *.tmp", ["rm a.tmp", "rm -rf src a.tmp", "rm *.tmp; ls"]),
        ("rm '*'", ["rm *"]),
        ("rm \\*", ["rm *"]),
        ("echo $(date) > 'a)\nb'", ["echo $(date) > c"]),
        ("echo 'open", ["echo"]),
    ],
)
def test_always_grants_the_command_that_was_shown_and_no_more(work, command, others):
    asked = judge(workspace_tools(work), "shell", command=command)
    assert asked.preview == command
    assert verdict(work, command, allow=[asked.rule]) == "allow"
    assert {verdict(work, other, allow=[asked.rule]) for other in others} == {"ask"}


def test_host_rules_match_the_host_that_would_be_reached(work):
    tools = workspace_tools(work, allow=["web_fetch(example.org)"], deny=["web_fetch(bad.test)"])
    urls = {
        "https://EXAMPLE.org./a": "allow",
        "example.org/a": "allow",
        "https://example.org.other.test": "ask",
        "https://example.org@other.test": "ask",
        "https://www.bad.test:8443": "deny",
    }
    assert {url: judge(tools, "web_fetch", url=url).decision for url in urls} == urls
    assert judge(tools, "web_fetch", url="http://other.test/a").rule == "web_fetch(other.test)"


def test_only_a_command_proven_to_change_nothing_is_read_only(work):
    [shell] = [tool for tool in workspace_tools(work) if tool.name == "shell"]
    reads = ["ls -l *.py | wc -l", "git diff HEAD~1 2>&1", "cd a && sed -n 1,5p b", "find . -name '*.py'"]
    changes = [
        *("ls > a", "cat $(touch a)", "ls; touch a", "ls &", "find . -delete", "find *", "sort -ro a b"),
        *("git diff --output=a", "git -c a=b status", "git branch a", "sed -n 1p a -i", "sed -n 'w a' b"),
        *("rg --pre x y", "./ls", "ls\n\\touch a", "ls; A=1 ls", "cat a | tee b", "ls '"),
    ]
    found = [line for line in reads + changes if shell.effects(shell.validate({"command": line})).read_only]
    assert found == reads
