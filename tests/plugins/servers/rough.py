"""A stdio server that misbehaves as the SDK never would. Its one argument is a JSON object of habits."""

import json
import os
import signal
import subprocess
import sys
import time

habits = json.loads(sys.argv[1])
usual = [{"name": name, "inputSchema": {"type": "object"}} for name in ("act", "echo")]
usual[1]["annotations"] = {"readOnlyHint": True}
numbered = [
    {"name": f"job_{n}", "description": f"Handles the topic t{n}x.", "inputSchema": {"type": "object"}}
    for n in range(habits.get("many", 0))
]
tools = habits.get("tools", usual) + numbered


def send(message, **body):
    noise = habits.get("noise", "")
    print(noise + json.dumps({"jsonrpc": "2.0", "id": message["id"], **body}), flush=True)


def act(arguments):
    if "exit" in arguments:
        subprocess.Popen(["sleep", "600"])  # It keeps our pipes open.
        print(arguments["exit"], file=sys.stderr, flush=True)
        os._exit(3)
    if "sleep" in arguments:
        time.sleep(arguments["sleep"])
    if "variable" in arguments:
        return os.environ.get(arguments["variable"], "unset")
    return os.getcwd() if "cwd" in arguments else str(os.getpid())


if "pid_file" in habits:
    with open(habits["pid_file"], "a") as file:
        print(os.getpid(), file=file)
if habits.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stderr.write("x" * habits.get("log_bytes", 0))
if "die" in habits:
    sys.exit(habits["die"] + os.environ.get("NOTES_TOKEN", ""))
if habits.get("silent"):
    time.sleep(600)
for line in sys.stdin:
    message = json.loads(line)
    method, params = message["method"], message.get("params") or {}
    if "id" not in message:
        continue
    if method == "initialize" and not habits.get("modern"):
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "rough", "version": "1"}}
        send(message, result={"protocolVersion": "2025-06-18", **about})
    elif method == "server/discover" and habits.get("modern"):
        about = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        send(message, result=about | habits["modern"])
    elif method == "tools/list":
        start, size = int(params.get("cursor") or 0), habits.get("page", 1000)
        more = {"nextCursor": str(start + size)} if start + size < len(tools) else {}
        more = {"nextCursor": "0"} if habits.get("endless") else more
        send(message, result={"tools": tools[start : start + size], **more, **habits.get("modern", {})})
    elif method == "tools/call" and "result" in params["arguments"]:
        send(message, result=params["arguments"]["result"])
    elif method == "tools/call" and "steps" in params["arguments"]:
        for step in range(params["arguments"]["steps"]):
            news = {"progressToken": params["_meta"]["progressToken"], "progress": step + 1, "total": 9}
            print(
                json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": news}), flush=True
            )
            time.sleep(params["arguments"]["pause"])
        send(message, result={"content": [{"type": "text", "text": "finished"}]})
    elif method == "tools/call":
        name, arguments = params["name"], params["arguments"]
        text = act(arguments) if name == "act" else f"{name} got {json.dumps(arguments)}"
        send(message, result={"content": [{"type": "text", "text": text}], **habits.get("modern", {})})
    else:
        send(message, error={"code": -32601, "message": "Method not found"})
if habits.get("stubborn"):
    time.sleep(600)
