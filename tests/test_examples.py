import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import uvicorn

from examples import service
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
async def serving():
    def shopkeeper(request):
        first = len(request.messages) == 1
        return (
            call("refund", order=int(request.messages[0].content)) if first else request.messages[-1].content
        )

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(
            uvicorn.Config(service.create_app(ScriptedModel(shopkeeper)), log_config=None)
        )
        task = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
            yield client
        server.should_exit = True
        await task


async def visit(client, customer, order, approved):
    """The answer. With `approved=None` it hangs up at the question, and gives the address for an answer."""
    events = []
    async with client.stream(
        "POST", "/runs", json={"prompt": order}, headers={"X-Customer": customer}
    ) as sent:
        async for line in sent.aiter_lines():
            events += [json.loads(line[6:])] if line.startswith("data: ") else []
            if line.startswith("data: ") and events[-1]["type"] == "approval_requested":
                address = f"/approvals/{events[0]['conversation']}/{events[-1]['call_id']}"
                if approved is None:
                    return address
                assert (await client.post(address, json={"approved": approved})).status_code == 204
    return events[-1]["answer"]


def test_the_service_keeps_requests_apart_and_waits_for_a_person(monkeypatch):
    monkeypatch.setattr(service, "ORDERS", {"ada": {17: "paid"}, "grace": {18: "paid"}})

    async def day():
        async with serving() as client:
            visits = [("ada", "17", True), ("grace", "18", False), ("ada", "18", True), ("grace", "18", None)]
            *answers, abandoned = await asyncio.gather(*(visit(client, *each) for each in visits))
            empty = await client.post("/runs", json={"prompt": " "}, headers={"X-Customer": "ada"})
            await visit(client, "ada", "0", False)
            late = await client.post(abandoned, json={"approved": True})
            return answers, empty.status_code, late.status_code

    (refunded, refused, not_hers), empty, late = asyncio.run(day())
    assert refunded == "Refunded." and "The user said no" in refused and "no such paid order" in not_hers
    assert (empty, late) == (422, 404)
    assert service.ORDERS == {"ada": {17: "refunded"}, "grace": {18: "paid"}}
