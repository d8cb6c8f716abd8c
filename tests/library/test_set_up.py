"""Set-up for each run, agents as tools, files, and readers of a run."""

import asyncio
import logging

import pytest

import tenuto
from tenuto import (
    Agent,
    Budget,
    File,
    Image,
    Prices,
    SettingsError,
    Tool,
    ToolContext,
    ToolDefinition,
    Wait,
    tool,
    workspace_tools,
)
from tenuto.testing import ScriptedModel, VirtualClock, call
from tests.support.runs import busy, echo, nap, play

PDF = b"%PDF-1.4 ..."


def test_instructions_and_tools_are_made_once_for_each_run_from_its_context():
    asked = []

    async def instructions(ctx):
        asked.append(ctx.context)
        return f"Serve {ctx.context}."

    model = ScriptedModel([call("echo", text="a"), "Done"] * 2)
    agent = Agent(
        model, instructions=instructions, tools=lambda ctx: [echo] if ctx.context == "ada" else [nap]
    )
    ada, grace = (agent.run_sync("Go", context=name) for name in ("ada", "grace"))
    assert asked == ["ada", "grace"]
    assert [(r.system, r.tools[0].name) for r in model.requests[::2]] == [
        ("Serve ada.", "echo"),
        ("Serve grace.", "nap"),
    ]
    assert (ada.messages[2].is_error, grace.messages[2].is_error) == (False, True)


def test_each_run_can_have_its_own_workspace_with_its_instructions_and_checkpoints(tmp_path):
    (folder := tmp_path / "ada").mkdir()
    (folder / "AGENTS.md").write_text("Be brief.")

    def tools(ctx: ToolContext) -> list[Tool]:
        return workspace_tools(ctx.context, permissions="edit", sandbox="off")

    script = [call("write_file", path="a", content="1"), "Done"]
    played = play(script, tools=tools, journal=tmp_path / "journal", start={"context": folder})
    assert (played.result.files_changed, "Be brief." in played.requests[0].system) == (["a"], True)
    assert played.of(tenuto.CheckpointSaved)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"instructions": lambda ctx: 1 / 0}, "instructions= function failed: ZeroDivisionError"),
        ({"instructions": lambda ctx: None}, "must return text"),
        ({"tools": lambda ctx: None}, "must return a list"),
        ({"tools": lambda ctx: [echo, echo]}, "Two tools are named echo"),
    ],
)
def test_a_set_up_that_fails_is_a_result_and_sends_nothing(settings, complaint):
    played = play([], **settings)
    assert (played.result.stop_reason, played.requests) == ("failed", [])
    assert complaint in played.result.error


def test_one_function_in_place_of_a_list_is_still_a_tool():
    def orders(ctx: ToolContext) -> list[str]:
        return ["17"]

    def lookup(key):
        return key

    for function in (orders, lookup):
        assert play(["Done"], tools=function).requests[0].tools[0].name == function.__name__


@pytest.mark.parametrize(
    "needed",
    [
        lambda amount: amount > 100,
        lambda arguments: arguments["amount"] > 100,
        lambda **a: 1 / (a["amount"] < 100) < 0,
    ],
)
def test_needs_approval_is_called_with_the_arguments(needed):
    @tool(needs_approval=needed)
    async def pay(amount: int, note: str = "") -> str:
        return "paid"

    played = play([[call("pay", amount=5), call("pay", amount=500)], "Done"], tools=[pay])
    assert [result.content == "paid" for result in played.results] == [True, False]


def test_a_tool_made_from_a_schema_may_return_text():
    async def run(ctx, arguments):
        return f"Hello {arguments['name']}"

    greet = Tool(definition=ToolDefinition("greet", "", {"type": "object", "required": ["name"]}), run=run)
    wrong, right = play([call("greet"), call("greet", name="Ada"), "Done"], tools=[greet]).results
    assert ("'name' is a required property" in wrong.content, right.content) == (True, "Hello Ada")


def test_an_agent_as_a_tool_has_its_own_model_tools_and_instructions_under_one_cap():
    inner = ScriptedModel(busy(), prices=Prices(30, 1500))
    expert = Agent(inner, name="expert", instructions=lambda ctx: f"Help {ctx.context}.", tools=[echo])
    outer = ScriptedModel([call("ask", task="Dig"), "Done"], prices=Prices(3, 15))
    tools = [expert.as_tool("ask", "Ask the expert.")]
    played = play(outer, tools=tools, budget=Budget(cost_usd=2), start={"context": "ada"})
    assert (inner.requests[0].system, inner.requests[0].messages[0].content) == ("Help ada.", "Dig")
    nested = sum(event.cost_usd for event in played.of(tenuto.ReplyReceived) if event.agent)
    assert 0.1 < nested < played.result.cost_usd <= 2


def test_a_hand_off_waits_for_an_approval_and_its_typed_answer_ends_the_run(tmp_path):
    @tool(needs_approval=True)
    async def refund() -> str:
        return "refunded"

    def desk(script):
        billing = Agent(ScriptedModel(script), tools=[refund], output_type=list[int])
        tools = [billing.as_tool("billing", "Refunds.", ends_run=True)]
        model = ScriptedModel([call("billing", task="Refund 17")])
        return Agent(model, tools=tools, approver=lambda _: Wait(), output_type=list[int], journal=tmp_path)

    (pending,) = desk([call("refund")]).run_sync("Go", conversation="c").pending
    assert desk(["Done!", "[17]"]).resume_sync("c", answers={pending.id: True}).output == [17]


def test_files_go_by_what_they_hold():
    files = [File("é\r\n".encode("utf-16"), "Text/CSV; charset=utf-16"), File(b"\x89PNG", "image/png")]
    prompt = play(
        ["Done"], start={"images": [Image(PDF, "application/pdf")], "files": files}
    ).result.messages[0]
    assert prompt.files == (File(PDF, "application/pdf"), File("é\n".encode(), "text/csv"))
    assert prompt.images == (Image(b"\x89PNG"),)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ([File(b"PK\3\4", "application/zip")], "a PDF, text or an image"),
        (
            [File(b"PK\3\4", "application/vnd.openxmlformats-officedocument.wordprocessingml.document")],
            "a PDF, text",
        ),
        ([File(b"<html>", "application/pdf", "a.pdf")], "a.pdf isn't a PDF"),
        ([File(bytes(range(256)) * 9, "text/plain")], "isn't text"),
        ([File("text", "text/plain")], "as bytes"),
        (["report.pdf"], r"File\(data, media_type\)"),
        (File(PDF, "application/pdf"), "a list"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused(files, complaint):
    with pytest.raises(SettingsError, match=complaint):
        Agent(ScriptedModel([])).run_sync("Go", files=files)


def test_every_reader_of_a_run_gets_all_events_and_a_loop_that_was_left_goes_on():
    async def read(run):
        return [event async for event in run]

    async def main():
        async with Agent(ScriptedModel([call("nap", seconds=1), "Done"]), tools=[nap]).start("Go") as run:
            both = asyncio.gather(read(run), read(run))
            async for first in run:  # noqa: B007
                break
            rest = await read(run)
            return *await both, [first, *rest], await read(run)

    one, *others = VirtualClock().run(main())
    assert (one[0].type, one[-1].type, others) == ("run_started", "run_finished", [one] * 3)


def test_a_refused_answer_is_discarded_before_the_next():
    kinds = [event.type for event in play(["one", "1"], output_type=int).events if "text_" in event.type]
    assert kinds == ["text_delta", "text_discarded", "text_delta"]


def test_an_agents_name_is_in_its_log(caplog):
    with caplog.at_level(logging.INFO, "tenuto"):
        play(["Done"], name="triage")
    assert caplog.messages and all(line.startswith("triage: ") for line in caplog.messages)


def test_the_version_is_the_packages():
    assert tenuto.__version__[0].isdigit()


def test_the_edits_of_an_agent_as_a_tool_are_in_its_callers_checkpoints(tmp_path):
    (folder := tmp_path / "work").mkdir()
    tools = workspace_tools(folder, permissions="all", sandbox="off")
    coder = Agent(ScriptedModel([call("shell", command="touch a"), "Made"]), tools=tools)
    script = [call("code", task="Make a"), "Done"]
    played = play(script, tools=[coder.as_tool("code", "")], journal=tmp_path / "journal")
    assert (played.result.files_changed, played.requests[0].system) == (["a"], "")
