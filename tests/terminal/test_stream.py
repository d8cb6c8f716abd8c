import random

import pytest

from tenuto.terminal.render import stream
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import clipped, safe, width_of
from tenuto.terminal.render.stream import LONGEST_BLOCK, MarkdownStream

REPLY = """\
# Title
Some **bold** text, a List<T>, and <https://example.org>.\r
  A \x1b[31msecond\x1b]0;x\x07 line.

1. One
   - nested

   ```sh
   ls

   ```
1. Two

````python
'''a
```'''
````
| a | b |
|---|---|
| 1 | 2 |

[1]: a footnote"""
SHOWN = """\
Title

Some bold text, a List<T>, and https://example.org.
  A second line.

1. One
   • nested

   ls


2. Two

'''a
```'''

a  b
────
1  2

[1]: a footnote"""


def plain(lines):
    return "\n".join("".join(text for _, text in safe(line)) for line in lines)


def styled(lines):
    return [(style, character) for line in lines for style, text in line for character in text]


def streamed(pieces, width=60):
    reply, lines = MarkdownStream(lambda: width), []
    for piece in pieces:
        reply.add(piece)
        lines += reply.finished()
        reply.tail()
    return lines + reply.finished(closing=True)


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_reply_looks_the_same_however_it_is_cut_into_deltas(size):
    assert plain(streamed(cut(REPLY, size))) == SHOWN
    assert styled(streamed(cut(REPLY, size))) == styled(streamed([REPLY]))


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        ("", "word "),
        ("", "x"),
        ("", "a line\n"),
        ("", "- item\n"),
        ("- a\n", "  - b\n"),
        ("|h|\n|-|\n", f"|{'cell ' * 9}|\n"),
    ],
)
def test_no_shape_of_reply_makes_the_open_block_grow_without_bound(monkeypatch, start, unit):
    sizes = []
    monkeypatch.setattr(stream, "render", lambda text, _: sizes.append(len(text)) or [[("", text)]])
    text = start + unit * (10 * LONGEST_BLOCK // len(unit))
    shown = plain(streamed(cut(text, 500)))
    assert max(sizes) <= 2 * LONGEST_BLOCK + 100
    assert shown.count(unit.strip()) == text.count(unit.strip())


def test_code_is_printed_line_by_line_before_its_fence_closes():
    reply = MarkdownStream(lambda: 60)
    reply.add("```python\nimport os\nprint(")
    assert reply.finished() == [[("ansimagenta", "import"), ("", " "), ("", "os")]]
    assert plain(reply.tail()) == "print("


def test_random_markup_never_fails_or_lets_a_control_character_out():
    parts = [
        "\n",
        "\n\n",
        "```",
        "~~~",
        "> ",
        "- ",
        "1. ",
        "|",
        "|-|",
        "    ",
        "#",
        "*",
        "`",
        "[",
        "](",
        ")",
        "!",
    ]
    parts += [
        "<",
        ">",
        "http://a",
        "%1b",
        "&#27;",
        "&#x202e;",
        "\x1b",
        "\x9b",
        "\r",
        "\t",
        "字",
        "a",
        "python",
    ]
    chance = random.Random(1)
    for _ in range(100):
        shown = plain(streamed(chance.choices(parts, k=12), chance.choice([6, 40])))
        assert shown.replace("\n", "").isprintable()


def test_a_clipped_line_of_wide_characters_fits():
    assert plain([clipped([("", "日本語です")], 6)]) == "日本…"
    assert width_of(clipped([("", "e\u0301" * 9)], 6)) == 6


def test_a_removed_line_that_looks_like_a_header_is_still_shown():
    diff = "--- a/x.sql\n+++ b/x.sql\n@@ -9,2 +9,2 @@\n--- a comment\n+++ another\n same\n"
    assert plain(diff_lines(diff, 40, names=True)) == "x.sql\n 9 - -- a comment\n 9 + ++ another\n10   same"
