"""What other clients' files and other vendors' servers really send."""

import base64
import json
import sys

import pytest
from mcp_types import CallToolResult

from tenuto import workspace_tools
from tenuto.config.mcp_json import configured_servers
from tenuto.plugins.mcp.results import as_output
from tenuto.testing import call
from tests.plugins.common import SERVERS, rough, run, texts, tool_names, warnings
from tests.plugins.test_from_the_command import trusted
from tests.support.documents import PNG

IMAGE = {"type": "image", "data": base64.b64encode(PNG + bytes(300)).decode(), "mimeType": "image/png"}
SHOWN = "image: image/png, 1x1"


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("blocks", "structured", "shown"),
    [
        ([IMAGE], {"content": [IMAGE]}, SHOWN),
        ([IMAGE], {"png": IMAGE["data"], "page": 3}, f'{SHOWN}\n{{"png": "[given above]", "page": 3}}'),
        ([text("Found 2 rows.")], {"rows": [2, 2]}, 'Found 2 rows.\n{"rows": [2, 2]}'),
        ([text('{"a": true}')], {"a": True}, '{"a": true}'),
        ([text("5")], {"result": 5}, "5"),
        ([], {"rows": []}, '{"rows": []}'),
        (
            [{"type": "resource", "resource": {"uri": "a:b", "blob": "aGk=", "mimeType": "text/plain"}}],
            None,
            "a:b:\nhi",
        ),
    ],
)
def test_structured_data_is_shown_unless_it_repeats_the_blocks(blocks, structured, shown):
    assert (
        as_output(CallToolResult.model_validate({"content": blocks, "structuredContent": structured})).text
        == shown
    )


def test_arguments_are_typed_by_the_schema_and_a_task_only_tool_is_skipped():
    properties = {"labels": {"type": "array"}, "count": {"type": "integer"}}
    tools = [{"name": "echo", "inputSchema": {"type": "object", "properties": properties}}]
    tools.append({"name": "later", "execution": {"taskSupport": "required"}})
    played = run([call("rough_echo", labels='["a"]', count="2"), "Done."], tools=[rough(tools=tools)])
    assert texts(played) == ['echo got {"labels": ["a"], "count": 2}']
    assert tool_names(played) == ["rough_echo"] and "MCP task" in warnings(played)[0]


@pytest.mark.slow
def test_progress_restarts_the_time_out():
    played = run([call("rough_act", steps=40, pause=0.1), "Done."], tools=[rough(settings={"timeout": 3})])
    assert texts(played) == ["finished"]
    assert next(event.text for event in played.events if event.type == "tool_progress") == "1 of 9\n"


def test_the_usual_placeholders_are_filled_in(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(SERVERS))
    monkeypatch.setenv("COLOUR", "blue")
    (tmp_path / ".env").write_text('export E="from a file" # note\n')
    env = {"A": "${workspaceFolder}${/}a", "B": "${userHome}", "C": "$COLOUR", "D": "pa$COLOUR"}
    entry = {
        "command": sys.executable,
        "args": ["-S", "~/rough.py", "{}"],
        "env": env,
        "envFile": "${workspaceFolder}/.env",
    }
    others = {
        "line": {"command": "npx -y 'a b'"},
        "web": {"serverUrl": "https://example.org"},
        "asks": {"command": "${input:key}"},
    }
    told = []
    settings = trusted(tmp_path, json.dumps({"mcpServers": {"rough": entry, **others}}))
    server, line, web = configured_servers(settings, told.append)
    assert (line.command, line.args, web.url) == ("npx", ["-y", "a b"], "https://example.org")
    assert "Only an editor can ask for ${input:key}" in told[0]
    tools = [server, workspace_tools(tmp_path, allow=["rough_*"])]
    played = run([[call("rough_act", variable=name) for name in "ABCDE"], "Done."], tools=tools)
    assert texts(played) == [f"{tmp_path}/a", str(SERVERS), "blue", "pa$COLOUR", "from a file"]
