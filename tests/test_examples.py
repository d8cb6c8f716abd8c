import ast
import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import uvicorn

from examples import chat, service, support
from tenuto.testing import ScriptedModel, call
from tests.support.chat_server import ChatServer, calls

EXAMPLES = Path(__file__).parents[1] / "examples"
FIX = calls(("edit_file", {"path": "sums.py", "old": "a - b", "new": "(a + b)"}))
CHEAT = calls(("write_file", {"path": "tests/test_sums.py", "content": "def test_nothing(): pass"}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [(["Done.", FIX, "Fixed."], 0, "completed"), ([CHEAT, "Done."], 3, "check_failed")],
)
def test_the_ci_job_passes_only_once_the_tests_do(tmp_path, script, status, reason):
    project, reports = tmp_path / "project", tmp_path / "reports"
    (project / "tests").mkdir(parents=True)
    (project / "sums.py").write_text("def add(a, b):\n    return a - b\n")
    (project / "tests/test_sums.py").write_text("import sums\ndef test_add(): assert sums.add(1, 2) == 3\n")
    subprocess.run("git init -q && git add .", shell=True, cwd=project, check=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "REPORTS": str(reports), "PYTHONDONTWRITEBYTECODE": "1"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with ChatServer(script) as model:
        job = subprocess.run([EXAMPLES / "fix_tests.sh", *model.flags], cwd=project, env=env)
    assert (job.returncode, json.loads((reports / "result.json").read_text())["stop_reason"]) == (
        status,
        reason,
    )
    assert "assert -1 == 3" in str(model.requests[0])
    assert ("+    return (a + b)" in (reports / "fix.patch").read_text()) == (status == 0)


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        task = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
            yield client
        server.should_exit = True
        await task


def shop():
    def shopkeeper(request):
        first, last = request.messages[0], request.messages[-1]
        return call("refund", order=int(first.content)) if first is last else last.content

    return serving(service.create_app(ScriptedModel(shopkeeper)))


async def ask_for_refund(client, customer, order):
    """The address at which it can be approved."""
    sent = await client.post("/runs", json={"prompt": order}, headers={"X-Customer": customer})
    assert "You help" not in sent.text
    result = json.loads(sent.text.rpartition("data: ")[2])
    return f"/approvals/{result['conversation']}/{result['pending'][0]['id']}"


def test_the_service_keeps_requests_apart_and_takes_approvals_after_a_restart(monkeypatch):
    monkeypatch.setattr(service, "ORDERS", {"ada": {17: "paid"}, "grace": {18: "paid"}})

    async def day():
        async with shop() as client:
            visits = [("ada", "17"), ("grace", "18"), ("ada", "18")]
            addresses = await asyncio.gather(*(ask_for_refund(client, *each) for each in visits))
            empty = await client.post("/runs", json={"prompt": " "}, headers={"X-Customer": "ada"})
        async with shop() as client:
            given = [*zip(addresses, (True, False, True), strict=True), (addresses[1], True)]
            *answers, late = [await client.post(address, json={"approved": yes}) for address, yes in given]
        return [answer.json()["answer"] for answer in answers], empty.status_code, late.status_code

    (refunded, refused, not_hers), empty, late = asyncio.run(day())
    assert refunded == "Refunded." and "The user said no" in refused and "no such paid order" in not_hers
    assert (empty, late) == (422, 404)
    assert service.ORDERS == {"ada": {17: "refunded"}, "grace": {18: "paid"}}


def test_the_support_desk_hands_over_and_gives_a_typed_answer():
    answer = support.Resolution(reply="You have $40 back.", outcome="refunded")
    desk = ScriptedModel([call("billing", task="Ada was charged twice for order 17.")])
    refunds = [call("refund", amount=400), call("refund", amount=40)]
    billing = ScriptedModel([call("charges", order=17), refunds, answer.model_dump_json()])
    ada = support.Customer("Ada", {17: [40.0, 40.0]})
    assert asyncio.run(support.resolve(support.make_desk(desk, billing), ada, "Charged twice!")) == answer
    assert (list(ada.refunds.values()), "Ada's questions" in desk.requests[0].system) == ([40], True)


def test_the_chat_keeps_its_own_history_and_its_client_reconnects(monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE", str(tmp_path / "chats.db"))
    reconnected, asked_from = asyncio.Event(), []

    async def counter(request):
        await reconnected.wait()
        return f"{len(request.messages)} messages"

    async def drop_twice(response):
        """First before any event, and then between the reply and the end."""
        if seen := response.request.headers.get("Last-Event-ID"):
            asked_from.append(seen)
            if len(asked_from) == 1:
                raise httpx2.ReadError("dropped")
            reconnected.set()
            if len(asked_from) == 2:
                first = (await response.aread()).partition(b"\n\n")[0]
                response.aiter_lines = httpx2.Response(200, content=first).aiter_lines

    async def say(text):
        async with serving(chat.create_app(ScriptedModel(counter))) as client:
            client.event_hooks["response"] = [drop_twice]
            return [reply async for reply in chat.ask(client, "ada", text)]

    async def two_turns():
        return await say("Hello"), await say("Again")

    assert asyncio.run(two_turns()) == (["1 messages"], ["3 messages"])
    assert [seen != "0" for seen in asked_from] == [False, False, True, False]


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "checker", ["mypy --strict --cache-dir cache", f"pyright --pythonpath {sys.executable}"]
)
def test_the_examples_type_check_as_a_users_code(checker, tmp_path):
    sources = [*EXAMPLES.glob("*.py"), EXAMPLES.parent / "tests/typing/programs.py"]
    names = [Path(shutil.copy(source, tmp_path)).name for source in sources]
    command = [sys.executable, "-m", *checker.split(), *names]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_service_guide_prints_what_it_shows(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    page, namespace = (EXAMPLES.parent / "docs/guides/service.md").read_text(), {"__name__": __name__}
    for kind, block in re.findall(r"^```(python|text)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if kind == "text":
            assert capsys.readouterr().out == block
        elif work := eval(compile(block, "guide", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace):
            asyncio.run(work)
