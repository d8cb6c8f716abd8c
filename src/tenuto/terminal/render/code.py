"""Highlighting code as its lines arrive, with a bounded look back."""

from functools import lru_cache
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound

from tenuto.terminal.render.lines import Line
from tenuto.terminal.render.theme import ACCENT, BAD, BOLD, BUSY, CAUTION, DIM, GOOD, PLAIN

SOME_CONTEXT, MOST_CONTEXT = 10, 60
"""Lines that are read again, so that a string or comment keeps its colour from line to line."""
LONGEST_COLOURED = 1000
_STYLES = {
    Token.Comment: DIM,
    Token.Keyword: BUSY,
    Token.Operator.Word: BUSY,
    Token.String: GOOD,
    Token.Number: CAUTION,
    Token.Name.Function: ACCENT,
    Token.Name.Class: ACCENT,
    Token.Name.Builtin: ACCENT,
    Token.Name.Decorator: ACCENT,
    Token.Name.Tag: ACCENT,
    Token.Generic.Inserted: GOOD,
    Token.Generic.Deleted: BAD,
    Token.Generic.Heading: BOLD,
    Token.Generic.Subheading: ACCENT,
    Token: PLAIN,
}


class Highlighter:
    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language.lower())
        self._context: list[str] = []

    def take(self, lines: list[str]) -> list[Line]:
        coloured, last = self._lexed(lines)
        self._context += [line for line in lines if len(line) <= LONGEST_COLOURED]
        # Where a line ends outside any string or comment, what came before no longer matters.
        settled = last not in Token.String and last not in Token.Comment.Multiline and last != Token.Comment
        if len(self._context) > (SOME_CONTEXT if settled else MOST_CONTEXT):
            self._context = []
        return coloured

    def peek(self, lines: list[str]) -> list[Line]:
        return self._lexed(lines)[0]

    def _lexed(self, lines: list[str]) -> tuple[list[Line], Any]:
        """The lines in colour, and the kind of token that they end in."""
        plain, kind = [[(PLAIN, line)] for line in lines], Token
        if not lines or not self._lexer or max(map(len, lines)) > LONGEST_COLOURED:
            return plain, kind
        rows: list[Line] = [[]]
        for _, kind, text in self._lexer.get_tokens_unprocessed("\n".join([*self._context, *lines, ""])):
            style = next(_STYLES[kin] for kin in reversed(kind.split()) if kin in _STYLES)
            for index, part in enumerate(text.split("\n")):
                rows += [[]] * bool(index)
                rows[-1] += [(style, part)] * bool(part)
        rows = rows[len(self._context) : len(self._context) + len(lines)]
        intact = ["".join(text for _, text in row) for row in rows] == lines
        return rows if intact else plain, kind


@lru_cache(64)
def _lexer(language: str) -> Any:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
