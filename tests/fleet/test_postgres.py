"""The PostgreSQL journal: the contract, fencing, and lost connections."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tenuto import Agent, tool
from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.journal.opening import open_journal
from tenuto.plugins.hooks import Hooks
from tenuto.testing import ScriptedModel, call
from tests.journal import contract
from tests.journal.contract import notes, read, read_output, with_journals, write
from tests.support.chat_server import ChatServer
from tests.support.cli import tenuto, wait_until
from tests.support.fleet import PASSWORD, Postgres, results_of, sql

pytestmark = pytest.mark.fleet
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def connect(url):
    return lambda: open_journal(url)


class TestContract(contract.StoreContract):
    pass


class TestFencing:
    @with_journals
    async def test_a_writer_that_was_taken_over_can_write_nothing(self, one, other):
        old = await one.open("c", rank=(1, 1))
        await old.append(notes(1, 1), sync=True)
        new = await other.open("c", rank=(1, 2))
        await new.append(notes(2, 1, size=20), sync=True)
        for attempt in (
            old.append(notes(2, 1), sync=True),
            old.save_output("a", [b"x"]),
            old.save_output("a", []),
        ):
            with pytest.raises(ConversationBusy):
                await attempt
        await old.close()
        assert (await one.find("c")).status == "live"
        assert await read(one, "c") == notes(1, 1) + notes(2, 1, size=20)
        assert await read_output(one, "c", "a") == b""
        await new.close()

    @with_journals
    async def test_an_older_attempt_never_takes_a_run_back(self, one, other):
        new = await one.open("c", rank=(5, 3))
        for _live_then_closed in range(2):
            for rank in ((5, 2), (5, 3), (4, 9)):
                with pytest.raises(ConversationBusy):
                    await other.open("c", rank=rank)
            await new.close()
        await (await other.open("c", rank=(6, 1))).close()

    @with_journals
    async def test_the_fleet_and_an_ordinary_writer_refuse_each_other(self, one, other):
        for first, second in (((), (1, 1)), ((1, 1), ())):
            writer = await one.open("c", rank=first)
            with pytest.raises(ConversationBusy):
                await other.open("c", rank=second)
            await writer.close()

    @with_journals
    async def test_a_run_that_was_taken_over_starts_no_effect_and_no_hook(self, one, other):
        happened = []

        @tool
        def effect() -> str:
            """Do it."""
            happened.append("effect")

        async def reply_after_takeover(request):
            await (await other.open("c", rank=(1, 2))).close()
            return call("effect")

        class Ranked:
            read, read_output, aclose = one.read, one.read_output, one.aclose

            async def open(self, conversation):
                return await one.open(conversation, rank=(1, 1))

        model, hooks = ScriptedModel([reply_after_takeover]), Hooks(at_end=happened.append)
        result = await Agent(model, tools=[effect], journal=Ranked(), hooks=hooks).run("Go", conversation="c")
        assert (result.error_kind, happened, len(model.requests)) == ("busy", [], 1)


@asynccontextmanager
async def lossy_proxy(postgres, url):
    """After `cut.set()`, the server's answer to the next append is dropped with its connection."""
    cut = asyncio.Event()

    async def serve(client_in, client_out):
        server_in, server_out = await asyncio.open_connection("127.0.0.1", postgres.port)
        doomed = False

        async def upwards():
            nonlocal doomed
            while data := await client_in.read(65536):
                if cut.is_set() and b"warning" in data:
                    doomed = True
                    cut.clear()
                server_out.write(data)
            server_out.close()

        task = asyncio.create_task(upwards())
        while (data := await server_in.read(65536)) and not doomed:
            client_out.write(data)
        client_out.close()
        await task

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as proxy:
        yield url.replace(f":{postgres.port}/", f":{proxy.sockets[0].getsockname()[1]}/"), cut


def test_an_append_whose_acknowledgement_is_lost_is_stored_once(postgres, url):
    async def main():
        async with lossy_proxy(postgres, url) as (through, cut):
            journal = open_journal(through)
            writer = await journal.open("c")
            cut.set()
            await writer.append(notes(1, 2), sync=True)
            assert not cut.is_set()
            await writer.append(notes(3, 1), sync=True)
            assert await read(journal, "c") == notes(1, 3)
            await writer.close()
            await journal.aclose()

    asyncio.run(main())


def test_a_writer_stays_the_only_one_through_a_restart_and_still_gets_mail():
    async def main(server):
        one, other = open_journal(server.url()), open_journal(server.url())
        writer, leaver = await one.open("c"), await one.open("d")
        await writer.append(notes(1, 1), sync=False)
        await leaver.append(notes(1, 1), sync=False)
        mail = asyncio.create_task(writer.receive(0))
        await asyncio.to_thread(server.stop)
        appending = asyncio.create_task(writer.append(notes(2, 1), sync=False))
        await leaver.close()
        await asyncio.to_thread(server.start)
        with pytest.raises(ConversationBusy):
            await other.open("c")
        await appending
        assert await other.send("c", "steer", "Hello")
        assert [letter.text for letter in await mail] == ["Hello"]
        assert await read(other, "c") == notes(1, 2)
        while (await other.find("d")).status == "live":
            await asyncio.sleep(0.1)
        await writer.close()
        await one.aclose()
        await other.aclose()

    with Postgres() as server:
        asyncio.run(main(server))


def test_a_killed_process_frees_its_conversation(url):
    program = (
        "import sys, time; from tenuto import Agent; from tenuto.testing import ScriptedModel\n"
        "model = ScriptedModel(lambda _: print(flush=True) or time.sleep(100))\n"
        "Agent(model, journal=sys.argv[1]).run_sync('Go', conversation='c')"
    )
    agent = Agent(ScriptedModel(["Done"]), journal=url)
    with subprocess.Popen([sys.executable, "-c", program, url], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert agent.resume_sync("c").error_kind == "busy"
        finally:
            process.kill()
    wait_until(lambda: tenuto("list", "--json", "--journal", url).json["status"] == "crashed")
    assert agent.resume_sync("c").answer == "Done"


def test_many_runs_share_a_few_connections(url):
    async def main():
        journal = open_journal(url)
        writers = await asyncio.gather(*(journal.open(f"c{number}") for number in range(150)))
        await asyncio.gather(*(writer.append(notes(1, 1), sync=True) for writer in writers))
        query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tenuto'"
        assert 2 <= sql(url, f"{query} AND datname = current_database()")[0][0] <= 9
        await asyncio.gather(*(writer.close() for writer in writers))
        await journal.aclose()

    asyncio.run(main())


def test_reading_an_empty_database_creates_nothing(url):
    assert tenuto("list", "--journal", url).returncode == 0
    assert sql(url, "SELECT to_regnamespace('tenuto')") == [(None,)]


def test_a_wrong_password_is_named_and_not_shown(url):
    done = tenuto("list", "--journal", url.replace(PASSWORD, "wrong"))
    assert (done.returncode, "password authentication failed" in done.stderr) == (1, True)
    assert "wrong" not in done.stderr


def test_a_missing_event_and_a_newer_format_are_refused(url):
    async def use(work):
        journal = open_journal(url)
        try:
            await work(journal)
        finally:
            await journal.aclose()

    asyncio.run(use(lambda journal: write(journal, "c", notes(1, 3))))
    sql(url, "DELETE FROM tenuto.events WHERE seq = 2")
    with pytest.raises(JournalError, match="missing"):
        asyncio.run(use(lambda journal: read(journal, "c")))
    sql(url, "UPDATE tenuto.format SET version = 3")
    with pytest.raises(JournalError, match="Upgrade"):
        asyncio.run(use(lambda journal: journal.open("d")))


def test_a_database_of_version_1_still_serves_its_results_and_its_open_jobs(fleet):
    sql(fleet.url, (FIXTURES / "version-1.sql").read_text())
    with ChatServer(["New answer"]) as provider:
        fleet.worker(*provider.flags)
        done = results_of(
            fleet.submit(jobs=[{"id": "done", "prompt": "One"}, {"id": "open", "prompt": "Two"}])
        )
    assert {name: result["answer"] for name, result in done.results.items()} == {
        "done": "Old answer",
        "open": "New answer",
    }
    assert [e["budget"]["iterations"] for e in fleet.events("open") if e["type"] == "run_started"] == [7]
    shown = json.loads(tenuto("show", "done", "--json", "--journal", fleet.url).stdout)
    assert [message["content"] for message in shown["messages"]] == ["One", "Old answer"]
