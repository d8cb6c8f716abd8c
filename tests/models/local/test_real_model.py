import json
import subprocess
import sys

import pytest

TASK = "Read pyproject.toml. Which Python version does this project need?"


def tenuto(*arguments, cwd):
    command = [sys.executable, "-m", "tenuto", *arguments, "--json"]
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.local
@pytest.mark.timeout(3600)  # The first use downloads 6.2 GB.
def test_a_tool_call_makes_a_full_round_trip_on_the_embedded_model(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "demo"\nrequires-python = ">=3.12"\n')

    result = tenuto("run", "--model", "local", TASK, cwd=tmp_path)

    messages = tenuto("show", result["conversation"], cwd=tmp_path)["messages"]
    called = {call["id"] for message in messages for call in message.get("tool_calls", ())}
    results = {message["call_id"]: message["content"] for message in messages if message["role"] == "tool"}
    assert called == set(results)
    assert any("requires-python" in content for content in results.values())
    assert (messages[-1]["role"], result["stop_reason"]) == ("assistant", "completed")
    assert result["answer"].strip()
    assert result["usage"]["cache_read_tokens"] > 0
