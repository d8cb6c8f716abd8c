"""A JSON file that a person wrote, with each fault named by its line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tenuto.util.errors import SettingsError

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
        import yaml

        line = 1
        # JSON is YAML, apart from tabs, and PyYAML's nodes know their lines.
        with suppress(yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError):
            node: Any = yaml.compose(self._text.replace("\t", " "), yaml.BaseLoader)
            for key in keys:
                node = node.value[key] if isinstance(key, int) else {k.value: v for k, v in node.value}[key]
                line = node.start_mark.line + 1
        return SettingsError(f"{self._path}, line {line}: {problem.removesuffix('.')}.")

    def _refuse_constant(self, name: str) -> None:
        position = next(match.start() for match in _CONSTANT.finditer(self._text) if match[1])
        raise json.JSONDecodeError(f"{name} is not a number", self._text, position)


def _cause(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty"
    if after.startswith(("//", "/*", "#", "```")):
        return "it can't have comments or code fences"
    trailing_comma = before.endswith(",") and after[:1] in ("]", "}")
    return "remove the comma before the bracket" if trailing_comma else error.msg
