"""A JSON file that a person wrote, with each fault named by its line."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tenuto.util.errors import SettingsError

_BETWEEN = re.compile(r"[\s,:]*")
_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')


class JsonFile:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        try:
            self.value: Any = json.loads(text, parse_constant=self._refuse_constant)
        except json.JSONDecodeError as error:
            raise SettingsError(f"{path}, line {error.lineno}: not valid JSON: {_cause(error)}.") from error
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"{path}, line 1: it nests too deeply, or has too long a number.") from error

    def fault(self, keys: Sequence[str | int], problem: str) -> SettingsError:
        """The error for the value that these keys lead to."""
        position = self._next(0)
        for key in keys:
            position = self._inside(position, key)
        line = self._text.count("\n", 0, position) + 1
        return SettingsError(f"{self._path}, line {line}: {problem.removesuffix('.')}.")

    def _inside(self, start: int, wanted: str | int) -> int:
        """Where a member's value starts. `start` again if there is no such member."""
        decoder, text = json.JSONDecoder(), self._text
        found, position, index = start, self._next(start + 1), 0
        while text[start] in "[{" and text[position] not in "]}":
            key: Any = index
            if text[start] == "{":
                key, end = decoder.raw_decode(text, position)
                position = self._next(end)
            found = position if key == wanted else found
            position, index = self._next(decoder.raw_decode(text, position)[1]), index + 1
        return found

    def _next(self, position: int) -> int:
        gap = _BETWEEN.match(self._text, position)
        return gap.end() if gap else position

    def _refuse_constant(self, name: str) -> None:
        position = next(match.start() for match in _CONSTANT.finditer(self._text) if match[1])
        raise json.JSONDecodeError(f"{name} is not a number", self._text, position)


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if after.startswith(("//", "/*", "#", "```")):
        return "it can't have comments or code fences"
    return (
        "remove the comma before the bracket"
        if before.endswith(",") and after[:1] in ("]", "}")
        else error.msg
    )
