import os
import re
import shutil
import subprocess

import pytest

from tenuto import tool, workspace_tools
from tenuto.testing import call
from tests.support.documents import PNG, pdf
from tests.support.tool_calls import caller, play


@pytest.fixture
def use(tmp_path):
    return caller(tmp_path)


@pytest.fixture(params=["ripgrep", "built in"])
def grep(request, use, monkeypatch):
    if request.param == "built in":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    return lambda pattern, **more: use("grep", pattern=pattern, **more).content


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_offset_and_limit_pick_lines(tmp_path, use):
    lay_out(tmp_path, {"a": "1\n2\n3\n4\n", "empty": ""})
    page = use("read_file", path="a", offset="2", limit=2).content
    assert page == "2\n3\n[Lines 2-3 shown. Continue with offset=4]"
    assert use("read_file", path="a", offset=4, limit=1).content == "4\n"
    assert "last line is 4" in use("read_file", path="a", offset=5).content
    assert "empty" in use("read_file", path="empty").content


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_saved_with_cr_line_ends_has_lines(tmp_path, use, grep, encoding):
    lay_out(tmp_path, {"a": "one\rtwo\rthree\r".encode(encoding), "log": "1%\r2%\ntwo\n"})
    remark = "[This file is in UTF-16-LE, not UTF-8. Changes keep that.]\n" * (encoding == "utf-16")
    assert use("read_file", path="a", offset=3).content == f"{remark}three\n"
    assert grep("^two$") == "a:2:two\nlog:2:two"


def test_paging_reaches_everything_also_inside_one_long_line(tmp_path, use):
    text = "short\n" * 3000 + "".join(f"é{n}," for n in range(9000)) + "\nlast\n"
    lay_out(tmp_path, {"a": text.replace("\n", "\r\n")})
    pages, offset = [], 1
    while offset:
        result = use("read_file", path="a", offset=offset)
        assert not result.clipped_chars
        footer = re.search(r"(?:\n\[Line \d+ goes on|\[Lines \S+ shown).*offset=(\d+)\]$", result.content)
        pages.append(result.content[: footer.start() if footer else None])
        offset = footer and int(footer[1])
    assert len(pages) > 3 and "".join(pages) == text


def test_clipped_output_can_be_read_searched_and_listed_at_the_read_level(tmp_path):
    @tool(read_only=True)
    def report() -> str:
        return "".join(f"row {n}\n" for n in range(1, 20_000))

    tools = [report, *workspace_tools(tmp_path)]
    path = re.search(r"/tenuto-saved/\S+?\.txt", play(tools, call("report")).calls[0].content)[0]
    steps = [
        call("read_file", path=path, offset=9000, limit=1),
        call("grep", pattern="^row 9001$", path=path),
        call("list_files", path="/tenuto-saved"),
        call("read_file", path="/tenuto-saved/../etc/passwd"),
    ]
    _, read, found, listed, outside = play(tools, call("report"), steps).calls
    assert read.content.startswith("row 9000\n")
    assert found.content == f"{path}:9001:row 9001"
    assert path in listed.content.split("\n")
    assert outside.state == "declined"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("fifo", "not a regular file"),
        ("missing", "does not exist"),
        (".", "list_files"),
        ("sparse", "binary file of 10,000,000,000 bytes"),
        ("x" * 300, "too long"),
        ("cut.png", "damaged"),
        ("cut.pdf", "damaged"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, use, path, cause):
    os.mkfifo(tmp_path / "fifo")
    lay_out(tmp_path, {"sparse": "", "cut.png": PNG[:30], "cut.pdf": pdf("Hello")[:60]})
    os.truncate(tmp_path / "sparse", 10**10)
    result = use("read_file", path=path)
    assert result.state == "error" and cause in result.content


def test_images_and_pdfs_are_known_by_their_content(tmp_path, use):
    lay_out(tmp_path, {"picture": PNG, "paper": pdf("First page", "Second page")})
    [image] = use("read_file", path="picture").images
    assert (image.data, image.media_type) == (PNG, "image/png")
    assert use("read_file", path="paper").content == "[Page 1]\nFirst page\n\n[Page 2]\nSecond page\n"


def test_an_odd_file_name_is_listed_in_a_form_that_can_be_read(tmp_path, use, grep):
    lay_out(tmp_path, {os.fsdecode(b"caf\xe9\n.txt"): "inside", "-v": "inside"})
    assert use("list_files").content == "-v\ncaf\\xe9\\x0a.txt"
    assert grep("inside") == "-v:1:inside\ncaf\\xe9\\x0a.txt:1:inside"
    assert use("read_file", path="caf\\xe9\\x0a.txt").content == "inside"


IGNORING = {
    ".gitignore": "\ufeff*.log\r\n!keep.log\r\nbuild/\r\n/top.txt\r\ndocs/**/*.tmp\r\n*.py[co]\r\n[\r\n",
    "src/.gitignore": "local.*\n!again.log\n",
    "data/.gitignore": "raw/**\n!raw/.keep\n\\#x\nv[[:digit:]]  \n*a*a*a*a*a*a*a*a*a*a*a*b\n",
    **dict.fromkeys(["data/raw/.keep", "data/raw/a", "data/#x", "data/v1", "data/" + "a" * 40], "hit"),
    "only/.gitignore": "*\n!*/\n!*.c\n",
    **dict.fromkeys(["a.log", "keep.log", "top.txt", "build/x", "build/keep.log", ".hidden", "a.pyc"], "hit"),
    **dict.fromkeys(["src/top.txt", "src/local.py", "src/again.log", "src/b.log", "src/build"], "hit"),
    **dict.fromkeys(["docs/a/b/c.tmp", "docs/a/b/c.md", "only/a/b.c", "only/a/b.h"], "hit"),
}


def test_searches_ignore_what_git_ignores_with_or_without_a_repository(tmp_path, use, grep, monkeypatch):
    lay_out(tmp_path, IGNORING)
    listed, found = use("list_files").content.split("\n"), grep("hit").split("\n")
    assert grep("hit", path="src") == "src/again.log:1:hit\nsrc/build:1:hit\nsrc/top.txt:1:hit"
    assert grep("hit", path="build") == "build/keep.log:1:hit\nbuild/x:1:hit"
    monkeypatch.undo()
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    by_git = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path, text=True)
    assert listed == by_git.split() == use("list_files").content.split("\n")
    assert found == [f"{name}:1:hit" for name in listed if not name.endswith(".gitignore")]


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("needle$", "bom crlf latin plain utf16 utf16-bare"),
        ("(?i)^NEEDLE", "bom crlf plain utf16 utf16-bare"),
        ("(?<=é )needle", "latin"),
        ("caf. needle", "latin"),
        (r"needle\s+next", ""),
    ],
)
def test_grep_finds_text_however_it_was_saved(tmp_path, grep, pattern, files):
    text = "needle\nnext\n"
    saved = {"bom": "utf-8-sig", "plain": "utf-8", "utf16": "utf-16", "utf16-bare": "utf-16-le"}
    lay_out(tmp_path, {name: text.encode(encoding) for name, encoding in saved.items()})
    lay_out(tmp_path, {"crlf": b"needle\r\n", "latin": b"caf\xe9 needle\n", "bin": b"needle\n" + bytes(99)})
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to(".")
    assert re.findall(r"(?m)^(\S+):1:", grep(pattern)) == files.split()


def test_grep_shows_the_part_of_a_long_line_that_matched(tmp_path, grep):
    lay_out(tmp_path, {"a": "x" * 50_000 + "needle" + "y" * 50_000})
    assert re.fullmatch("a:1:…x{100}needley+…", grep("needle"))


def test_a_bad_or_endless_pattern_is_an_error_that_names_the_cure(tmp_path, use, monkeypatch):
    monkeypatch.setattr("tenuto.workspace.search.MATCH_SECONDS", 0.05)
    lay_out(tmp_path, {"a": "a" * 80 + "!"})
    assert "simpler" in use("grep", pattern="(a|aa)+$", path="a").content
    assert "not a valid regex" in use("grep", pattern="f(").content
    assert "too large" in use("grep", pattern="((a{1000}){1000}){1000}").content


def test_grep_does_not_follow_links_out_or_into_denied_and_hidden_files(tmp_path, monkeypatch):
    lay_out(tmp_path, dict.fromkeys(["out/a", "in/ok", "in/sub/.env", "in/home/journal.db"], "hit"))
    (tmp_path / "in/link").symlink_to("../out")
    (tmp_path / "in/file").symlink_to("../out/a")
    monkeypatch.setenv("TENUTO_HOME", str(tmp_path / "in/home"))
    assert caller(tmp_path / "in", deny=["read_file(.env)"])("grep", pattern="hit").content == "ok:1:hit"


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ({"pattern": "*.py"}, "a.py src/b.py src/x/c.py"),
        ({"pattern": "src/*.py"}, "src/b.py"),
        ({"pattern": "src/**/*.{py,md}"}, "src/b.py src/x/c.py src/x/d.md"),
        ({"path": "src", "pattern": "x/*.md"}, "src/x/d.md"),
        ({"path": "a.py"}, "a.py"),
    ],
)
def test_list_files_takes_globs(tmp_path, use, arguments, names):
    lay_out(tmp_path, dict.fromkeys(["a.py", "src/b.py", "src/x/c.py", "src/x/d.md"], ""))
    assert use("list_files", **arguments).content.split("\n") == names.split()


def test_a_large_tree_is_folded_so_that_its_top_shows(tmp_path, use):
    lay_out(tmp_path, {f"data/{n:040}": "" for n in range(300)} | {"zebra.py": ""})
    assert use("list_files").content == "data/ (300 files)\nzebra.py"
