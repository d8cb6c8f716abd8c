"""Runs each ```python block of the README and the docs.

A page's blocks run in order, in one namespace and an empty folder, and may `await` at the top level. A model
that is given by name is swapped for a scripted one. A ```py block is an excerpt, and is only compiled.
"""

import ast
import asyncio
import inspect
import re
import socket
import sys
import textwrap
import types
from pathlib import Path

import pytest

import tenuto.agent
from tenuto.models.registry import make_model
from tenuto.testing import ScriptedModel

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^([ \t]*)```(python|py)\b[^\n]*\n(.*?)^\1```[ \t]*$", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run_page(page, namespace):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        # Padded, so that a traceback names the page's own line.
        source = "\n" * text.count("\n", 0, block.start(3)) + textwrap.dedent(block[3])
        code = compile(source, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if block[2] == "python" and inspect.iscoroutine(work := eval(code, namespace)):
            asyncio.run(work)


@pytest.fixture
def namespace(monkeypatch, tmp_path):
    def scripted(name, **settings):
        if not name.startswith("local"):  # Its extra may be missing.
            make_model(name, **settings | {"api_key": settings.get("api_key") or "placeholder"})
        return ScriptedModel(lambda _: "Done.", name=name)

    def loopback_only(host, *rest, **options):
        assert host in ("127.0.0.1", "localhost", b"localhost"), f"A sample reached for {host}."
        return resolve(host, *rest, **options)

    resolve, module = socket.getaddrinfo, types.ModuleType("sample")
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr(tenuto.agent, "make_model", scripted)
    monkeypatch.setitem(sys.modules, "sample", module)
    monkeypatch.chdir(tmp_path)
    return vars(module)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_the_samples_of_a_page_run(page, namespace):
    run_page(page, namespace)


def test_a_wrong_sample_fails_at_its_line(namespace, tmp_path):
    page = tmp_path / "page.md"
    blocks = ["import asyncio\nn = await asyncio.sleep(0, 1)", "assert n == 2"]
    page.write_text("".join(f"```python\n{block}\n```\n" for block in blocks))
    with pytest.raises(AssertionError) as failure:
        run_page(page, namespace)
    assert (failure.traceback[-1].path, failure.traceback[-1].lineno + 1) == (page, 6)


def test_every_link_between_the_pages_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
