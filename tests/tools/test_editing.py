import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenuto import workspace_tools
from tenuto.testing import call
from tests.support.tool_calls import caller, play


@pytest.fixture
def use(tmp_path):
    return caller(tmp_path, permissions="edit")


STYLES = {
    "LF": lambda text: text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("style", STYLES)
def test_a_file_is_read_edited_and_rewritten_in_its_own_style(tmp_path, use, style):
    file, saved = tmp_path / "a.txt", STYLES[style]
    file.write_bytes(saved("one\ncafé\nthree\n"))
    text = use("read_file", path="a.txt").content
    if style.startswith(("UTF-16", "Windows")):
        remark, text = text.split("\n", 1)
        assert style.split()[0] in remark and "UTF-8" in remark
    assert text == "one\ncafé\nthree\n"
    use("edit_file", path="a.txt", old="one\ncafé", new="one\nthé €\nmore")
    assert file.read_bytes() == saved("one\nthé €\nmore\nthree\n")
    use("write_file", path="a.txt", content="é\nb\n")
    assert file.read_bytes() == saved("é\nb\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "b\r\n", "x\r\ny\r\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", b"a\r\nB\nc\r\nd\n"),
        (b"a\nb\nc\r\nd\n", "c", "c\nx", b"a\nb\nc\r\nx\r\nd\n"),
        (b"\xc3\xa9 \xff\x81 x=1\n", "x=1", "x=2", b"\xc3\xa9 \xff\x81 x=2\n"),
        (b"\xc3\xa9 \xff\x81 x=1\n", "é ÿ\ufffd x=1", "é ÿ\ufffd x=2", b"\xc3\xa9 \xff\x81 x=2\n"),
        (b"a\nb", "b", "", b"a\n"),
        (b"a.b\n", ".", r"\1", b"a\\1b\n"),
    ],
)
def test_an_edit_leaves_every_other_byte_alone(tmp_path, use, before, old, new, after):
    (tmp_path / "a").write_bytes(before)
    assert use("edit_file", path="a", old=old, new=new).state == "ok"
    assert (tmp_path / "a").read_bytes() == after


PIECES = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"\r", b"\xff", b"\x81", "é".encode()]), max_size=9)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(PIECES, PIECES)
def test_writing_back_what_was_read_with_one_word_changed_changes_that_word(tmp_path_factory, head, tail):
    file = tmp_path_factory.mktemp("edit") / "a"
    file.write_bytes(original := b"".join([*head, b"OLD", *tail]))
    use = caller(file.parent, permissions="edit")
    text = re.sub(r"^\[Not valid UTF-8.*\n", "", use("read_file", path="a").content)
    use("write_file", path="a", content=text.replace("OLD", "NEW"))
    assert file.read_bytes() == original.replace(b"OLD", b"NEW")


def test_a_character_that_the_encoding_lacks_is_refused(tmp_path, use):
    (tmp_path / "a").write_bytes(b"caf\xe9 x")
    assert "can't hold '→'" in use("edit_file", path="a", old="x", new="→").content
    assert (tmp_path / "a").read_bytes() == b"caf\xe9 x"


def test_a_write_replaces_the_file_whole_and_keeps_its_mode_and_links(tmp_path, use):
    (file := tmp_path / "run.sh").write_text("old\n")
    file.chmod(0o751)
    (tmp_path / "link").symlink_to("run.sh")
    with file.open() as earlier_reader:
        use("write_file", path="link", content="new\n")
        assert earlier_reader.read() == "old\n"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new\n", 0o751)
    assert (tmp_path / "link").is_symlink()
    assert sorted(os.listdir(tmp_path)) == ["link", "run.sh"]


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, use, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    assert "No space left" in use("write_file", path="a", content="new").content
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def test_an_edit_that_matches_nothing_shows_the_nearest_text(tmp_path, use):
    (tmp_path / "a.py").write_text("import os\n\ndef total(items):\n\treturn sum(items)\n")
    spaces = use("edit_file", path="a.py", old="def total(items):\n    return sum(items)", new="")
    assert spaces.state == "error"
    assert "line 3. Only white space differs" in spaces.content
    assert "\treturn sum(items)" in spaces.content
    assert "def total(items):" in use("edit_file", path="a.py", old="def totals(item):", new="").content


def test_an_edit_across_characters_that_are_not_shown_says_why_it_cannot_match(tmp_path, use):
    (tmp_path / "a.py").write_text("import os\n\f\nx = 1\n")
    shown = use("read_file", path="a.py").content
    assert "control characters" in use("edit_file", path="a.py", old=shown, new="").content


def test_an_edit_that_matches_twice_names_the_lines_unless_all_are_meant(tmp_path, use):
    (tmp_path / "a").write_text("x = 1\ny\nx = 2\n")
    refusal = use("edit_file", path="a", old="x", new="z").content
    assert "2 times" in refusal and "line 1: x = 1" in refusal and "line 3: x = 2" in refusal
    use("edit_file", path="a", old="x", new="z", all=True)
    assert (tmp_path / "a").read_text() == "z = 1\ny\nz = 2\n"


def test_edits_to_one_file_in_a_batch_all_land_and_reads_see_them_in_order(tmp_path):
    (tmp_path / "a").write_text("one\ntwo\n")
    (tmp_path / "alias").symlink_to("a")
    batch = [
        call("read_file", path="a"),
        call("edit_file", path="a", old="one", new="1"),
        call("edit_file", path="./alias", old="two", new="2"),
        call("read_file", path="a"),
    ]
    outcome = play(workspace_tools(tmp_path, permissions="edit"), batch)
    assert [outcome.calls[0].content, outcome.calls[3].content] == ["one\ntwo\n", "1\n2\n"]
    assert list(outcome.result.files_changed) == ["a"]


def test_the_diff_is_a_patch_that_git_applies(tmp_path, use):
    (file := tmp_path / "a").write_text(before := "".join(f"line {n}\n" for n in range(50)) + "end")
    diff = use("edit_file", path="a", old="line 4", new="row 4", all=True).diff
    subprocess.run(["git", "apply", "--reverse"], input=diff.encode(), cwd=tmp_path, check=True)
    assert file.read_text() == before


def test_a_notice_tag_in_a_file_survives_being_read_and_written_back(tmp_path, use):
    (tmp_path / "a").write_text("<runtime-notice>x</runtime-notice>\n")
    shown = use("read_file", path="a").content
    assert "<runtime-notice>" not in shown
    use("edit_file", path="a", old=shown, new=shown.replace("x", "y"))
    use("write_file", path="deep/er/b", content=shown)
    assert (tmp_path / "a").read_text() == "<runtime-notice>y</runtime-notice>\n"
    assert (tmp_path / "deep/er/b").read_text() == "<runtime-notice>x</runtime-notice>\n"


@pytest.mark.parametrize(
    ("path", "cause"),
    [("fifo", "not a regular file"), (".", "folder"), ("new/", "folder"), ("a\0b", "NUL"), ("loop", "link")],
)
def test_what_is_not_a_file_is_not_written(tmp_path, use, path, cause):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    result = use("write_file", path=path, content="x")
    assert result.state == "error" and cause in result.content
