"""A tool of text, whole numbers and booleans does without pydantic, and nobody can tell."""

import inspect
import json
import random
import subprocess
import sys
from typing import Annotated

import pytest

from tenuto import ToolError, tool

NAMES = ["path", "title", "schema", "_x", "type", "größe"]
VALUES = {str: ["", "a", "7", "true", "é\n"], int: [0, 1, -3, 10**30], bool: [True, False]}
ANY_VALUE = [*(value for values in VALUES.values() for value in values), None, 1.0, 2.5, [], {}]


def tool_with(fields, annotate):
    def function(**_):
        return "ok"

    notes = "".join(f"    {name}: About {name}.\n" for name, _, _ in fields[::2])
    function.__doc__ = f"Do it.\n\nArgs:\n{notes}"
    function.__signature__ = inspect.Signature(
        [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotate(kind)
            )
            for name, kind, default in fields
        ]
    )
    return tool(function)


def outcome(made, arguments):
    try:
        return repr(made.validate(dict(arguments)))
    except ToolError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(40))
def test_its_schema_and_its_arguments_are_those_that_pydantic_gives(seed):
    rng, fields = random.Random(seed), []
    for name in rng.sample(NAMES, rng.randrange(4)):
        kind = rng.choice(list(VALUES))
        fields.append((name, kind, rng.choice([inspect.Parameter.empty, rng.choice(VALUES[kind])])))
    # An annotation that means nothing leaves the work to pydantic.
    ours, theirs = tool_with(fields, lambda kind: kind), tool_with(fields, lambda kind: Annotated[kind, 0])
    assert json.dumps(ours.definition.parameters) == json.dumps(theirs.definition.parameters)
    for _ in range(30):
        arguments = {
            name: rng.choice(VALUES[kind] if rng.random() < 0.8 else ANY_VALUE)
            for name, kind in [*(field[:2] for field in fields), ("stray", int)]
            if rng.random() < (0.1 if name == "stray" else 0.8)
        }
        assert outcome(ours, arguments) == outcome(theirs, arguments)


def test_pydantic_is_imported_only_for_arguments_of_another_type():
    program = """
import sys
from tenuto import tool
@tool
def read(path: str, lines: int = 10): ...
for arguments in ({"path": "a"}, {"path": "a", "lines": "5"}):
    print(read.validate(arguments), "pydantic" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert printed == ["{'path': 'a', 'lines': 10} False", "{'path': 'a', 'lines': 5} True"]
