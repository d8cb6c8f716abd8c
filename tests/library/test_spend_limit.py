"""One cap over many runs and processes."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from tenuto import Agent, Prices, SettingsError, SpendLimit, Usage, WarningRaised
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, VirtualClock, call, reply
from tests.support.runs import echo, play

PRICES = Prices(3, 15)
SPENDER = """
import sys
from tenuto import SpendLimit
from tests.library.test_spend_limit import agent_with
agent = agent_with(SpendLimit(0.6), sys.argv[1], steps=1000, latency=0.01)
print(flush=True), sys.stdin.readline()
result = agent.run_sync("Go")
print(result.stop_reason, result.cost_usd or 0)
"""
HANGER = """
import sys, time
from tenuto import Agent, Prices, SpendLimit
from tenuto.testing import ScriptedModel
model = ScriptedModel(lambda _: print(flush=True) or time.sleep(100), prices=Prices(3, 15))
Agent(model, journal=sys.argv[1], spend_limit=SpendLimit(0.1)).run_sync("Go")
"""


def agent_with(limit, journal, steps=2, output=1000, latency=1.0):
    def script(request):
        done = sum(message.role == "tool" for message in request.messages)
        usage = Usage(100, output_tokens=min(output, request.max_output_tokens))
        if done >= steps or request.text_only:
            return reply("Done", usage=usage)
        return reply("", call("echo", text=str(done)), usage=usage)

    model = ScriptedModel(script, prices=PRICES, latency=latency)
    return Agent(model, tools=[echo], spend_limit=limit, journal=journal)


def together(agent, count, clock=None):
    async def all_runs():
        async with agent:
            return await asyncio.gather(*(agent.run("Go") for _ in range(count)))

    return (clock or VirtualClock()).run(all_runs())


def spent(results):
    return sum(result.cost_usd or 0 for result in results)


def python(program, journal):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", program, str(journal)], cwd=Path(__file__).parents[2], **streams
    )


def check_processes_share_the_limit(journal):
    processes = [python(SPENDER, journal) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    reasons, costs = zip(*(process.communicate()[0].split() for process in processes), strict=True)
    assert set(reasons) == {"cost_capped"}
    assert 0.5 < sum(map(float, costs)) <= 0.6


def check_a_crash_frees_its_hold(journal):
    with python(HANGER, journal) as process:
        process.stdout.readline()
        process.kill()
    assert agent_with(SpendLimit(0.1), journal, output=100, latency=0).run_sync("Go").ok


def test_runs_wait_for_each_others_worst_cases_and_are_not_capped_by_them(tmp_path):
    results = together(agent_with(SpendLimit(1.5), tmp_path), 20)
    assert [result.stop_reason for result in results] == ["completed"] * 20


@pytest.mark.parametrize("output", [1000, 16_000])
def test_runs_at_once_use_the_limit_and_never_pass_it(tmp_path, output):
    results = together(agent_with(SpendLimit(1), tmp_path, steps=500, output=output), 8)
    assert {result.stop_reason for result in results} == {"cost_capped"}
    assert 0.85 < spent(results) <= 1


def test_each_name_has_its_own_money_which_comes_back_as_the_period_moves_on(tmp_path):
    clock = VirtualClock()

    def run(name, steps):
        limit = SpendLimit(0.2, name=name, period=timedelta(hours=2))
        return together(agent_with(limit, tmp_path, steps), 1, clock)[0]

    assert [run("ada", 50).stop_reason for _ in range(3)] == ["cost_capped"] * 3
    clock.advance(7000)
    refused = run("ada", 2)
    assert (refused.stop_reason, "'ada' of $0.2 in 2 hours" in refused.answer) == ("cost_capped", True)
    assert run("grace", 2).ok
    clock.advance(300)
    assert run("ada", 2).ok


def test_a_capped_run_resumes_once_there_is_money_and_pays_only_for_what_is_new(tmp_path):
    clock, agent = VirtualClock(), agent_with(SpendLimit(0.2), tmp_path, steps=16)
    (capped,) = together(agent, 1, clock)
    clock.advance(86_500)

    async def resume():
        async with agent:
            return await agent.resume(capped.conversation)

    done = clock.run(resume())
    assert (capped.stop_reason, done.ok, done.cost_usd > 0.2) == ("cost_capped", True, True)


def test_a_journal_of_format_1_gains_the_accounts_only_when_a_limit_is_used(tmp_path):
    def format():
        with closing(sqlite3.connect(tmp_path / "journal.db")) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    fixture = Path(__file__).parents[1] / "journal/fixtures/format-1.tar.gz"
    subprocess.run(["tar", "xzf", fixture], cwd=tmp_path, check=True)
    before = asyncio.run(agent_with(None, tmp_path).history("fixture"))
    assert (together(agent_with(None, tmp_path), 1)[0].ok, format()) == (True, 1)
    assert (together(agent_with(SpendLimit(1), tmp_path), 1)[0].ok, format()) == (True, 2)
    assert asyncio.run(agent_with(None, tmp_path).history("fixture")) == before


@pytest.mark.slow
def test_processes_share_the_limit(tmp_path):
    check_processes_share_the_limit(tmp_path)


def test_a_crash_frees_its_hold(tmp_path):
    check_a_crash_frees_its_hold(tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SpendLimit(0),
        lambda: SpendLimit("5"),
        lambda: SpendLimit(5, name=""),
        lambda: SpendLimit(5, period="1d"),
        lambda: agent_with(5, None),
        lambda: agent_with(SpendLimit(5), MemoryJournal()),
    ],
)
def test_a_wrong_limit_is_refused(make):
    with pytest.raises(SettingsError, match=r"spend.limit"):
        make()


def test_a_journal_of_format_2_remembers_what_was_spent(tmp_path):
    fixture = Path(__file__).parents[1] / "journal/fixtures/format-2.tar.gz"
    subprocess.run(["tar", "xzf", fixture], cwd=tmp_path, check=True)
    ada, grace = (together(agent_with(SpendLimit(0.2, name), tmp_path), 1)[0] for name in ("ada", "grace"))
    assert (ada.stop_reason, grace.ok) == ("cost_capped", True)


@pytest.mark.parametrize("callers", [None, SpendLimit(5, "ada")])
def test_the_limit_of_an_agent_as_a_tool_is_warned_of_unless_its_caller_has_it(tmp_path, callers):
    tools = [agent_with(SpendLimit(5, "ada"), tmp_path).as_tool("ask", "")]
    model = ScriptedModel(["Done"], prices=PRICES)
    warnings = play(model, tools=tools, spend_limit=callers, journal=tmp_path).of(WarningRaised)
    assert ["limit 'ada' of $5" in warning.text for warning in warnings] == ([] if callers else [True])
