"""Jupyter notebooks: their cells and text outputs, without the images that make up most of the file."""

import json
from contextlib import suppress
from typing import Any

from tenuto.util.text import clean, last_frames

_OUTPUT_CHARS = 4000


def parse_notebook(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError, TypeError, LookupError):
        notebook: dict[str, Any] = json.loads(text)
        if all(isinstance(cell["cell_type"] + source_of(cell), str) for cell in notebook["cells"]):
            return notebook
    return None


def source_of(cell: dict[str, Any]) -> str:
    return "".join(cell["source"])


def notebook_text(notebook: dict[str, Any]) -> str:
    parts = []
    for number, cell in enumerate(notebook["cells"], 1):
        parts.append(f"[Cell {number}: {cell['cell_type']}]\n{source_of(cell)}")
        for output in cell.get("outputs") or ():
            with suppress(TypeError, AttributeError):
                parts.append(f"[Output]\n{_output_text(output)}")
    return "".join(part.removesuffix("\n") + "\n" for part in parts) or "[The notebook has no cells.]"


def _output_text(output: dict[str, Any]) -> str:
    data = output.get("data") or {}
    text = "".join(output.get("text") or data.get("text/markdown") or data.get("text/plain") or "")
    if output.get("output_type") == "error":
        text = "\n".join(output.get("traceback") or [f"{output.get('ename')}: {output.get('evalue')}"])
    if len(text := clean(last_frames(text))) > _OUTPUT_CHARS:
        half = _OUTPUT_CHARS // 2
        text = f"{text[:half]}\n[{len(text) - _OUTPUT_CHARS:,} characters are not shown]\n{text[-half:]}"
    others = [f"[{kind} is not shown]" for kind in data if not (text and kind.startswith("text/"))]
    return "\n".join(filter(None, [text.rstrip("\n"), *others]))


def notebook_json(notebook: dict[str, Any], original: str) -> str:
    """In the layout of the original, so that the diff shows only the cells that changed."""
    second_line = original.partition("\n")[2].partition("\n")[0]
    indent = second_line[: len(second_line) - len(second_line.lstrip())] or None
    escaped = original.isascii() and "\\u" in original.replace("\\u001b", "")
    return json.dumps(notebook, indent=indent, ensure_ascii=escaped) + "\n" * original.endswith("\n")
