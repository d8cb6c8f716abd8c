import json
import os
import unicodedata

import pytest

from tests.support.tool_calls import caller
from tests.tools.test_reading import lay_out


@pytest.fixture
def use(tmp_path):
    call = caller(tmp_path, permissions="edit")
    return lambda name, **arguments: call(name, **arguments).content


def test_grep_takes_a_glob_context_and_files_only(tmp_path, use):
    lay_out(tmp_path, {"a.py": "1\nhit\n3\nhit\n5\n6\n7\nhit\n", "src/b.py": "hit\nhit\n", "c.md": "HIT\n"})
    assert use("grep", pattern="hit", glob="*.py", files_only=True) == "a.py\nsrc/b.py"
    assert use("grep", pattern="hit", glob="a.*", context=1).split("\n") == [
        *("a.py-1-1", "a.py:2:hit", "a.py-3-3", "a.py:4:hit", "a.py-5-5", "--", "a.py-7-7", "a.py:8:hit")
    ]
    assert use("grep", pattern="hit", include="!*.py", output_mode="content", **{"-i": True}) == "c.md:1:HIT"
    assert "No file matches the glob" in use("grep", pattern="hit", glob="*.rs")


def test_a_huge_binary_file_is_not_given_to_ripgrep(tmp_path, use, monkeypatch):
    lay_out(
        tmp_path, {"zeros": "", "a": "hit", "bin/rg": f'#!/bin/sh\necho "$@" > {tmp_path}/bin/args\nexit 2\n'}
    )
    os.truncate(tmp_path / "zeros", 1 << 30)
    (tmp_path / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert use("grep", pattern="^hit") == "a:1:hit"
    assert "zeros" not in (tmp_path / "bin/args").read_text()
    assert "Binary files are not searched" in use("grep", pattern="hit", path="zeros")


def test_what_is_ignored_is_found_by_name_or_named_as_left_out(tmp_path, use):
    lay_out(
        tmp_path,
        {".gitignore": "jobs/*\n!jobs/.keep\n*.log\n", "jobs/.keep": "", "jobs/a/b": "hit", "x.log": "hit"},
    )
    assert use("grep", pattern="hit", path="jobs") == "jobs/a/b:1:hit"
    assert use("list_files", path="jobs") == "jobs/.keep\njobs/a/b"
    assert "x.log" in use("list_files", pattern="*.log")
    assert "Left out, as ignored by git or as links: x.log, jobs/a/" in use("grep", pattern="hit")


def test_brackets_in_a_glob_match_names_as_well_as_sets(tmp_path, use):
    lay_out(tmp_path, {"app/[slug]/page.tsx": "hit", "app/s/page.tsx": "hit"})
    assert use("list_files", pattern="app/[slug]/*.tsx") == "app/[slug]/page.tsx\napp/s/page.tsx"
    assert "too large" in use("list_files", pattern="{a,b}" * 30)


def test_a_name_that_only_looks_different_is_the_same_file(tmp_path, use):
    typed = "café/Ann's 9.41 AM.txt"
    actual = unicodedata.normalize("NFD", "café/Ann\u2019s 9.41\u202fAM.txt")
    lay_out(tmp_path, {actual: "hit", "README.md": ""})
    assert use("read_file", path=typed) == "hit"
    assert use("grep", pattern="hit", glob="café/*1 AM.txt") == f"{actual}:1:hit"
    use("write_file", path=typed, content="new")
    assert [file.read_text() for file in tmp_path.rglob("*.txt")] == ["new"]
    assert "Did you mean README.md?" in use("edit_file", path="readme.md", old="a", new="b")
    assert "takes no wildcards" in use("grep", pattern="hit", path="*.md")


def test_a_notebook_is_read_and_edited_as_cells(tmp_path, use):
    plot = {"output_type": "display_data", "data": {"image/png": "A" * 90_000, "text/plain": ["<Figure>"]}}
    outputs = [{"output_type": "stream", "text": ["3\n"]}, plot]
    cells = [{"cell_type": "code", "source": ['x = "é"\n', "plot(x)"], "outputs": outputs}]
    lay_out(
        tmp_path, {"n.ipynb": (saved := json.dumps({"cells": cells}, indent=1, ensure_ascii=False) + "\n")}
    )
    shown = use("read_file", path="n.ipynb")
    assert (
        shown
        == '[Cell 1: code]\nx = "é"\nplot(x)\n[Output]\n3\n[Output]\n<Figure>\n[image/png is not shown]\n'
    )
    assert "must stay JSON" in use("write_file", path="n.ipynb", content=shown)
    assert use("edit_file", path="n.ipynb", old='"é"\nplot', new='"à"\nplot') == "Edited n.ipynb in cell 1."
    assert (tmp_path / "n.ipynb").read_text() == saved.replace("é", "à")


def test_a_miss_points_to_what_was_likely_meant(tmp_path, use):
    lay_out(tmp_path, {"src/app/a.py": "def f(size: int = 45):\n    if size < int(x): pass\n"})
    assert "Did you mean src/app/a.py?" in use("read_file", path="app/a.py")
    assert "line 1. Only white space" in use("edit_file", path="src/app/a.py", old="size: int=45", new="")
    assert use("grep", query="pass", type="python", files_only=True) == "src/app/a.py"
