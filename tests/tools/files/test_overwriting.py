import os

import pytest

from tenuto import Agent, workspace_tools
from tenuto.testing import ScriptedModel, call
from tests.support.tool_calls import caller, play_model

READ = call("read_file", path="a")
WRITE = call("write_file", path="a", content="mine\n")


def results(folder, *steps):
    """A step is a call, or a function that stands for what the user does just then."""
    remaining = list(steps)

    def answer(_):
        while remaining and callable(remaining[0]):
            remaining.pop(0)()
        return remaining.pop(0) if remaining else "Done."

    model = ScriptedModel([answer] * (len(steps) + 1))
    return [each.content for each in play_model(workspace_tools(folder, permissions="edit"), model).calls]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_text("one\ntwo\n")
    return tmp_path / "a"


def test_a_file_that_changed_since_it_was_read_must_be_read_again(file):
    _, refused, _, done = results(
        file.parent, READ, lambda: file.write_text("one\n2\n3\n"), WRITE, READ, WRITE
    )
    assert "has changed since you last read it" in refused
    assert done == "Replaced a (1 line). It had 3 lines, of which 3 went or changed."


def test_own_writes_count_as_reads_and_an_unchanged_save_is_no_change(file):
    edit = call("edit_file", path="a", old="one", new="1")
    results(file.parent, READ, edit, file.touch, WRITE)
    assert file.read_text() == "mine\n"
    assert "has changed" in results(file.parent, edit, WRITE, READ, lambda: file.write_text("x"), WRITE)[-1]


def test_an_edit_does_not_make_the_users_change_seen(file):
    edit = call("edit_file", path="a", old="one", new="1")
    _, edited, refused = results(file.parent, READ, lambda: file.write_text("one\nuser\n"), edit, WRITE)
    assert "Other parts of a have changed" in edited and "has changed" in refused
    assert file.read_text() == "1\nuser\n"


def test_what_was_read_is_known_to_a_later_process(file, tmp_path_factory):
    journal = tmp_path_factory.mktemp("journal") / "j.db"

    def run(step):
        tools = workspace_tools(file.parent, permissions="edit")
        agent = Agent(ScriptedModel([step, "Done."]), tools=tools, journal=journal)
        return agent.run_sync("Go.", conversation="c").messages[-2].content

    run(READ)
    file.write_text("the user's\n")
    assert "has changed" in run(WRITE) and file.read_text() == "the user's\n"


def test_parting_from_a_hard_link_is_told(file):
    os.link(file, file.with_name("b"))
    assert "1 other hard link" in results(file.parent, WRITE)[0]


@pytest.mark.parametrize(
    ("encoding", "text"), [("shift_jis", "# 表示する\n"), ("gbk", "# 支付状态\n"), ("cp1251", "# Привет\n")]
)
def test_a_file_in_another_encoding_is_read_and_changed_once_that_is_named(file, encoding, text):
    file.write_bytes(original := f"{text}x = 1\r\n".encode(encoding))
    edit = call("edit_file", path="a", old="x = 1", new=f"x = 2 {text.strip()}")
    garbled, refused = results(file.parent, READ, edit)
    assert "Not valid UTF-8" in garbled and "`encoding`" in refused
    rewrite = call("write_file", path="a", content=garbled.partition("\n")[2] + text)
    assert "`encoding`" in results(file.parent, rewrite)[0] and file.read_bytes() == original
    found, shown, _ = results(
        file.parent,
        call("grep", pattern=text.strip(), encoding=encoding),
        call("read_file", path="a", encoding=encoding),
        edit,
    )
    assert (found, shown) == (f"a:1:{text.strip()}", f"{text}x = 1\n")
    assert file.read_bytes() == f"{text}x = 2 {text.strip()}\r\n".encode(encoding)
    results(file.parent, call("write_file", path="a", content=text, encoding="utf-8"))
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("你好", "gbk"), ("表", "shift_jis"), ("你", "big5"), ("한", "euc_kr")],
)
def test_a_western_letter_is_not_written_into_a_file_that_is_double_byte(file, text, encoding):
    file.write_bytes(original := f"# {text}\nx=1\n".encode(encoding))
    [refused] = results(file.parent, call("edit_file", path="a", old="x=1", new="x=1 # é"))
    assert "`encoding`" in refused and file.read_bytes() == original


@pytest.mark.parametrize(
    "text", ["naïve Müller", "ação é", "It’s the default, and it is read once at the start."]
)
def test_western_text_needs_no_named_encoding(file, text):
    file.write_bytes(f"# {text}\nx=1\n".encode("cp1252"))
    results(file.parent, call("edit_file", path="a", old="x=1", new="é"))
    assert file.read_text("cp1252") == f"# {text}\né\n"


def test_an_edit_never_lands_inside_a_character(file):
    file.write_bytes(original := "表 C:\\dir".encode("shift_jis"))
    assert (
        "inside a character"
        in results(file.parent, call("edit_file", path="a", old="\\", new="/", all=True))[0]
    )
    assert file.read_bytes() == original


@pytest.mark.parametrize("encoding", ["klingon", "hex", "a\0"])
def test_an_unknown_encoding_is_named(file, encoding):
    assert "no encoding named" in caller(file.parent)("read_file", path="a", encoding=encoding).content


def test_a_new_file_is_written_in_the_encoding_that_is_named(tmp_path):
    results(
        tmp_path,
        call("write_file", path="a", content="é", encoding="utf-16"),
        call("write_file", path="b", content="é", encoding="latin1"),
    )
    assert [(tmp_path / name).read_bytes() for name in "ab"] == ["é".encode("utf-16"), b"\xe9"]
