from __future__ import annotations

import enum
import json
import threading
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NotRequired, TypedDict

import pytest

from tenuto import Agent, SettingsError, ToolContext, tool
from tenuto.testing import ScriptedModel, call

Context = ToolContext[int]
UNSET = object()


class Line(TypedDict, total=False):
    count: int


class Order(TypedDict):
    lines: list[Line] | None
    note: NotRequired[str]


def use(function, **arguments):
    """The tool as the model saw it, and its result."""
    model = ScriptedModel([lambda request: call(request.tools[0].name, **arguments), "ok"])
    result = Agent(model, tools=[function]).run_sync("Go.", context=7)
    return model.requests[0].tools[0], result.messages[2].content


def test_types_that_are_defined_inside_a_function_are_found():
    class Colour(enum.Enum):
        RED = "red"

    @dataclass
    class Pen:
        colour: Colour

    def draw(pens: list[Pen]):
        return pens[0].colour.name

    assert use(draw, pens=[{"colour": "red"}])[1] == "RED"


def test_the_standard_typed_dict_works_as_an_argument_and_as_the_output_type():
    def place(order: Order):
        return order

    assert json.loads(use(place, order={"lines": [{"count": "2"}, {}]})[1]) == {"lines": [{"count": 2}, {}]}
    assert "order.lines: Field required" in use(place, order={})[1]
    agent = Agent(ScriptedModel(['[{"lines": null}]']), output_type=list[Order])
    assert agent.run_sync("Go.").output == [{"lines": None}]


def test_what_a_partial_has_fixed_is_hidden_from_the_model():
    def query(text: str, lock: threading.Lock, tenant: str):
        return f"{text} for {tenant}"

    fixed = partial(query, lock=threading.Lock(), tenant="ours")
    declared, content = use(fixed, text="sales")
    assert (declared.name, list(declared.parameters["properties"]), content) == (
        "query",
        ["text"],
        "sales for ours",
    )
    assert use(fixed, text="sales", tenant="theirs")[1].startswith("Invalid arguments")


def test_decorated_methods_and_callable_objects_are_tools():
    @dataclass
    class Shop:
        stock: int

        @tool(read_only=True)
        async def left(self, line: Line):
            return self.stock - line["count"]

        def __call__(self, line: Line):
            """Count a line."""
            return line["count"]

    assert [use(Shop(stock).left, line={"count": 1})[1] for stock in (3, 5)] == ["2", "4"]
    declared, content = use(Shop(0), line={"count": 9})
    assert (declared.name, declared.description, content) == ("Shop", "Count a line.", "9")
    with pytest.raises(SettingsError, match="without its object"):
        use(Shop.left)


def test_the_context_may_be_aliased_or_optional():
    def aliased(run: Context):
        return run.context

    def optional(run: ToolContext | None = None):
        return run.context

    assert [use(aliased)[1], use(optional)[1]] == ["7", "7"]


@pytest.mark.filterwarnings("error")
def test_annotated_text_describes_a_parameter_and_a_sentinel_default_is_left_out():
    def page(size: Annotated[int, "Rows a page."] = UNSET):
        return size is UNSET

    declared, content = use(page)
    assert declared.parameters["properties"] == {"size": {"type": "integer", "description": "Rows a page."}}
    assert content == "true"


def test_generators_run_to_their_end_and_never_block_the_event_loop():
    def plain():
        yield threading.current_thread() is threading.main_thread()

    async def streaming():
        yield {"a": 1}.keys()
        yield 2

    assert [use(plain)[1], use(streaming)[1]] == ["[false]", '[["a"],2]']


def test_paths_may_be_fixed(tmp_path):
    def note(path: str): ...

    made = tool(paths=["path", tmp_path / "index"])(note)
    assert [path.name for path in made.effects({"path": "a"}).paths] == ["a", "index"]


def test_what_is_no_function_is_named():
    for wrong in ("search", tool(name="x")(lambda: None)):
        with pytest.raises(SettingsError, match="above a function"):
            tool(wrong)


def test_a_tuple_has_the_items_that_openai_demands_of_an_array():
    @tool
    def move(to: tuple[int, int]) -> None: ...

    assert move.definition.parameters["properties"]["to"]["items"] == {}
