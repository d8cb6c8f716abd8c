"""The faults. Each is a scripted model, and what a contender did is told from what both ends saw."""

import json
import signal
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.peers.contenders import launch
from benchmarks.peers.job import ANSWER, DETAIL, LIFTED, SMALL_WINDOW, Job
from benchmarks.peers.server import Reply, Server, reading

PATIENCE = 200
"""An endless model answers after this many requests."""
SUMMARY, FRAGMENT = "So far, so good.", "The answer is"
DONE = Reply([ANSWER])


@dataclass(frozen=True, slots=True)
class Fault:
    title: str
    reply: Callable[[int], Reply]
    """From the number of the request, counted from 1."""
    job: dict = field(default_factory=dict)
    shows: str = ""
    """What else to report: `requests`, `detail`, `executions` or `size`."""
    window: int | None = None


def first(*replies: Reply) -> Callable[[int], Reply]:
    return lambda number: replies[number - 1] if number <= len(replies) else DONE


def calling(*calls: tuple[str, str, str], **more) -> Reply:
    return Reply(calls=calls, **more)


STREAM = {"stream": True}
FAULTS = {
    "endless": Fault(
        "The same call for ever",
        lambda n: calling(reading(n, "same.txt")) if n < PATIENCE else DONE,
        shows="requests",
    ),
    "limit": Fault(
        "A limit of 5 turns",
        lambda n: calling(reading(n)) if n < PATIENCE else DONE,
        {"limit": 5},
        "requests",
    ),
    "malformed": Fault(
        "Malformed arguments, twice",
        first(*(calling((f"call_{n}", "read_file", '{"path": ')) for n in (1, 2))),
    ),
    "unknown": Fault("An unknown tool, twice", first(*(calling(reading(n, name="missing")) for n in (1, 2)))),
    "raises": Fault("The tool raises", first(calling(reading(1, "broken.txt"))), shows="detail"),
    "cut": Fault("Socket cut, not streaming", first(Reply([FRAGMENT], ending="cut"))),
    "cut_text": Fault("Socket cut in streamed text", first(Reply([FRAGMENT], ending="cut")), STREAM),
    "cut_call": Fault(
        "Socket cut in a streamed call", first(calling(("call_1", "read_file", '{"pa'), ending="cut")), STREAM
    ),
    "unfinished": Fault(
        "The stream ends with no finish reason", first(Reply([FRAGMENT], ending="unfinished")), STREAM
    ),
    "overflow": Fault(
        "The context overflows",
        first(*(calling(reading(n)) for n in range(1, 31))),
        {"limit": LIFTED},
        window=SMALL_WINDOW,
    ),
    "identical": Fault(
        "Three identical reads in a reply",
        first(calling(*(reading(n, "same.txt") for n in (1, 2, 3)))),
        shows="executions",
    ),
    "huge": Fault("A result of 5 MB", first(calling(reading(1, "huge.txt"))), shows="size"),
}


class Model:
    """Plays a fault. Like a real model, it answers in text when it may call no tool."""

    def __init__(self, fault: Fault) -> None:
        self._fault, self._turns = fault, 0
        self.requests, self.last = 0, b""

    def __call__(self, body: bytes) -> Reply:
        self.requests, self.last = self.requests + 1, body
        request, window, tokens = json.loads(body), self._fault.window, len(body) // 4
        if window and tokens > window:
            said = f"maximum context length is {window} tokens. However, your messages resulted in {tokens}"
            kinds = {"type": "invalid_request_error", "param": "messages", "code": "context_length_exceeded"}
            return Reply(error={"message": f"This model's {said} tokens.", **kinds})
        if not request.get("tools") or request.get("tool_choice") == "none":
            return Reply([SUMMARY])
        self._turns += 1
        return self._fault.reply(self._turns)


def ending(outcome: dict, model: Model | None = None) -> str:
    if "raised" in outcome:
        return f"Raises `{outcome['raised']}`"
    answer = outcome["answer"]
    status, _, rest = answer[1:].partition("] ") if answer.startswith("[") else ("", "", answer)
    if status:
        return f"`{status}`" + (", with the model's answer" if rest == SUMMARY else "")
    if answer == ANSWER:
        return "Never stops" if model and model.requests >= PATIENCE else "Completes"
    if answer.endswith(ANSWER):
        return "Completes, with stray text in the answer"
    known = {"": "Empty answer, as success", FRAGMENT: "Cut text, as success", SUMMARY: "The model's answer"}
    return known.get(answer, "Fixed text")


def executions(folder: Path) -> list[str]:
    log = folder / "executions"
    return log.read_text().split() if log.exists() else []


def described(fault: Fault, model: Model, outcome: dict, folder: Path) -> str:
    text = ending(outcome, model)
    if fault.shows == "requests" and model.requests < PATIENCE:
        return f"{text} ({model.requests} requests)"
    if fault.shows == "requests" and len(executions(folder)) < PATIENCE - 1:
        return "Refuses the calls, but never stops"
    if fault.shows == "detail" and text == "Completes" and DETAIL.encode() not in model.last:
        return "Completes; the model gets no detail"
    if fault.shows == "executions" and text == "Completes":
        return {1: "Runs once"}.get(count := len(executions(folder)), f"Runs {count} times")
    if fault.shows == "size" and text == "Completes":
        return f"Sends {len(model.last) / 1000:,.0f} kB"
    return text


def survive(server: Server, name: str, remedies: bool) -> dict[str, str]:
    models = {key: Model(fault) for key, fault in FAULTS.items()}
    with tempfile.TemporaryDirectory() as root:
        jobs = []
        for key, fault in FAULTS.items():
            Path(root, key).mkdir()
            url = server.add(f"fault/{key}", models[key])
            jobs.append(Job(url=url, folder=f"{root}/{key}", remedies=remedies, mask=True, **fault.job))
        done = launch(name, jobs, fence=True)
        if done.status or len(done.lines) != len(jobs):
            raise SystemExit(f"{name} didn't get through the faults: {done.lines}\n{done.errors}")
        told = {}
        for (key, fault), outcome in zip(FAULTS.items(), done.lines, strict=True):
            if not models[key].requests:
                raise SystemExit(f"{name} sent nothing for {key}: {outcome}")
            told[fault.title] = described(fault, models[key], outcome, Path(root, key))
    return told | {
        "Killed in the third of five writes, then resumed": kill_and_resume(server, name, remedies)
    }


def kill_and_resume(server: Server, name: str, remedies: bool) -> str:
    """The model asks for the first call that has no result. With nothing stored, a resume starts again."""

    def script(body: bytes) -> Reply:
        results = sum(message["role"] == "tool" for message in json.loads(body)["messages"])
        return calling(reading(results + 1)) if results < 5 else DONE

    with tempfile.TemporaryDirectory() as folder:
        job = {"url": server.add("fault/kill", script), "folder": folder, "effects": True, "durable": True}
        killed = launch(name, [Job(**job, remedies=remedies)], fence=True)
        resumed = launch(name, [Job(**job, remedies=remedies, resume=True)], fence=True)
        if killed.status != -signal.SIGKILL or resumed.status:
            raise SystemExit(
                f"{name} wasn't killed and resumed: {killed.lines}\n{killed.errors}{resumed.errors}"
            )
        counts = Counter(executions(Path(folder)))
    if (text := ending(resumed.lines[0])) != "Completes" or len(counts) != 5:
        return f"{text}, after {len(counts)} writes"
    repeated = counts.total() - len(counts)
    return {0: "Repeats nothing", 1: "Repeats 1 write"}.get(repeated, f"Repeats {repeated} writes")
