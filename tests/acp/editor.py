"""A small ACP client that shares no code with the SDK, and the protocol's schema to check traffic."""

import json
import shutil
import subprocess
import threading
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

from tests.support import cli

ACPX = shutil.which("acpx")
PATIENCE = 90


@cache
def definitions():
    """From the TypeScript SDK, which npm installs with acpx. `None` without acpx."""
    if not ACPX:
        return None
    places = (folder / "node_modules/@agentclientprotocol/sdk" for folder in Path(ACPX).resolve().parents)
    files = (place / "schema/v1/schema.json" for place in places)
    return json.loads(next(file for file in files if file.exists()).read_text())["$defs"]


def check(method, kind, body):
    """`kind` is Response, or the endings of a request's and a notification's names."""
    if known := definitions():
        name = next(
            key for key, each in known.items() if each.get("x-method") == method and key.endswith(kind)
        )
        Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": known}).validate(body)


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Editor:
    def __init__(self, workspace, *arguments):
        self.process = cli.start("acp", *arguments, stdin=subprocess.PIPE, stderr=None, cwd="/")
        self.workspace, self.session = str(workspace), None
        self.received, self.updates, self.asked = [], [], []
        self.answers = []
        """For the agent's requests, in order: an option's id, or a whole result."""
        self._methods, self._responses = [], {}
        self._watchdog = threading.Timer(PATIENCE, self.process.kill)

    def __enter__(self):
        self._watchdog.start()
        return self

    def __exit__(self, *_):
        self.close()
        self._watchdog.cancel()

    def close(self):
        self.process.stdin.close()
        status = self.process.wait()
        self.process.stdout.close()
        return status

    def write(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def begin(self, method, **params):
        self._methods.append(method)
        self.write(id=len(self._methods), method=method, params=params)
        return len(self._methods)

    def result(self, number):
        self.wait(lambda: number in self._responses)
        if "error" in self._responses[number]:
            raise Refused(self._responses[number]["error"])
        check(self._methods[number - 1], "Response", self._responses[number]["result"])
        return self._responses[number]["result"]

    def call(self, method, **params):
        return self.result(self.begin(method, **params))

    def new(self, *servers):
        opened = self.call("session/new", cwd=self.workspace, mcpServers=list(servers))
        self.session = opened["sessionId"]
        return opened

    def begin_prompt(self, *blocks):
        prompt = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
        return self.begin("session/prompt", sessionId=self.session, prompt=prompt)

    def prompt(self, *blocks):
        return self.result(self.begin_prompt(*blocks))["stopReason"]

    def cancel(self):
        self.write(method="session/cancel", params={"sessionId": self.session})

    def sent(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.sent(kind))

    def wait(self, condition):
        while not condition():
            line = self.process.stdout.readline()
            assert line, f"the agent ended, after {self.received[-3:]}"
            self._take(json.loads(line))

    def _take(self, message):
        self.received.append(message)
        if "method" not in message:
            self._responses[message["id"]] = message
            return
        check(message["method"], ("Request", "Notification"), message["params"])
        if message["method"] == "session/update":
            self.updates.append(message["params"]["update"])
        elif "id" in message:
            self.asked.append(message)
            if self.answers:
                answer = self.answers.pop(0)
                picked = {"outcome": {"outcome": "selected", "optionId": answer}}
                self.write(id=message["id"], result=picked if isinstance(answer, str) else answer)
