"""The promises, checked against what the provider, the tools and the user saw in one life."""

import re
from collections import Counter, defaultdict
from functools import cached_property

from tenuto import (
    AssistantMessage,
    ReplyReceived,
    RequestFailed,
    Result,
    TextDelta,
    TextDiscarded,
    ToolResult,
    Usage,
)
from tests.simulation.files import KEY, Undo
from tests.simulation.scenario import HONEST_DENSITY

CUT_SHARE = 0.75
"""An attempt that gave no count is charged by estimate, which must come to this much of the provider's."""
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OUTCOMES = ("reply_received", "request_failed")
_EXCUSES = {
    "provider": {"permanent", "refuse", "credit", "lower cap", "think"},
    "outage": {"cut", "silence", "pings", "throttle", "error", "outage", "bad call", "unknown"},
    "settings": {"overflow"},
}


class Broken(AssertionError):
    def __init__(self, promise, why):
        super().__init__(f"{promise}: {why}")
        self.promise, self.why = promise, why


class Record:
    """A life, with the parts of the world's logs that bear on it."""

    def __init__(self, life):
        self.life, self.world, self.disk = life, life.world, life.world.disk
        self.events = self.disk.events[life.first_seq - 1 :]
        self.attempts = [attempt for attempt in self.world.attempts if attempt.life is life]
        self.executions = [execution for execution in self.world.executions if execution.life is life]
        self.result = life.result if isinstance(life.result, Result) and not life.death else None
        self.is_whole = not life.death and not life.disk_full
        """All that happened was meant to reach the disk."""
        self.ran = self.is_whole and self.result and any(e.type == "request_started" for e in self.events)
        self.lingered = any(attempt.lingered for attempt in self.attempts)
        self.slack = 0.25 + 20 * self.world.scenario.disk_seconds + (2 if self.lingered else 0)

    def is_on_disk(self, event):
        return event is not None and self.disk.events[event.seq - 1 : event.seq] == [event]

    def after(self, attempt):
        return [event for event in self.disk.by_agent[attempt.agent] if event.seq > attempt.announced.seq]

    def outcome(self, attempt):
        return next((event for event in self.after(attempt) if event.type in _OUTCOMES), None)

    @cached_property
    def run_attempts(self):
        """Those of the last run, over all of its lives. A power cut leaves no trace of some."""
        first = self.disk.state.run.started.seq if self.disk.state.run.started else 0
        return [a for a in self.world.attempts if self.is_on_disk(a.announced) and a.announced.seq > first]

    @cached_property
    def results(self):
        return {event.call_id: event for event in self.disk.events if event.type == "tool_finished"}


def check(life):
    record = Record(life)
    for promise in PROMISES:
        for why in promise(record):
            raise Broken(promise.__name__, why)


def every_run_ends_with_a_result(record):
    life, result, scenario = record.life, record.result, record.world.scenario
    if life.death or life.result == "compacted" or isinstance(life.result, Undo):
        return
    if not result:
        yield f"it ended with {life.result!r}" if life.result else "it hangs"
    troubles = {attempt.trouble for attempt in record.attempts}
    if result.stop_reason == "failed":
        excused = (
            life.disk_full
            if result.error_kind == "journal"
            else troubles & _EXCUSES.get(result.error_kind, set())
        )
        if not excused and record.events:
            yield f"it failed for no good reason: {result.error}"
    if result.partial and not result.answer.strip():
        yield "a stopped run has no answer"
    if result.stop_reason == "interrupted" and life.interrupted_at is None:
        yield "nobody interrupted it"
    if result.stop_reason == "timed_out" and not (
        scenario.start_hangs or scenario.budget.timeout < 20 * record.slack
    ):
        yield "it timed out, although nothing hung that it couldn't stop"
    if life.interrupted_at is not None and life.ended > life.interrupted_at + record.slack:
        yield "an interrupt took too long"
    if record.ran and result.ok:
        last = [attempt for attempt in record.run_attempts if attempt.reply and not attempt.agent][-1]
        if last.reply.message.tool_calls or not result.answer.endswith(last.reply.message.content):
            yield "the answer isn't the model's last word"


def caps_hold(record):
    life, budget, result = record.life, record.disk.state.budget, record.result
    if life.order in ("compact", "undo") or not record.events:
        return
    charged = [(attempt, _charge(record, attempt)) for attempt in record.run_attempts]
    uncounted = [a for a, _ in charged if a.reply and not a.reply.usage and _is_stored(record, a)]
    if uncounted and record.ran:
        if result.cost_complete:
            yield "a cost that the provider never reported is said to be complete"
        matters = any(a.life is life and (budget.tokens or a.service.info.prices) for a in uncounted)
        if matters and not _warned(record, "usage"):
            yield "nobody was told that the caps rest on an estimate"
    for attempt in (a for a, _ in charged if a.life is life and (budget.tokens or budget.cost_usd)):
        claims = [
            (other, usage if other.life is not life or other.ended < attempt.began else _worst(record, other))
            for other, usage in charged
            if other.began <= attempt.began
        ]
        if budget.tokens and (tokens := sum(usage.total_tokens for _, usage in claims)) > budget.tokens:
            yield f"a request could have passed the token cap: {tokens} > {budget.tokens}"
        if budget.cost_usd and attempt.service.info.prices and (cost := _cost(claims)) > budget.cost_usd:
            yield f"a request could have passed the cost cap: {cost} > {budget.cost_usd}"
    starts = [event.seq for event in record.disk.by_agent[""] if event.type == "attempt_started"]
    steps = [a for a, _ in charged if not a.agent and not a.request.text_only]
    steps = [a for a in steps if a.announced.seq > max(starts, default=0)]
    if sum(getattr(record.outcome(a), "type", "") == "reply_received" for a in steps) > budget.iterations:
        yield "it took too many iterations"
    limit = min(budget.duration or 1e9, (budget.timeout or 1e9) + life.waited_for_person)
    if life.ended - life.began > limit + record.slack:
        yield f"it took too long: {life.ended - life.began} > {limit}"
    if record.ran:
        if _is_over(result, budget) and life.order == "prompt" and not _warned(record, "cap"):
            yield "a cap was passed in silence"
        yield from _missing_closing_answers(record)
        if result.usage.total_tokens < sum(usage.total_tokens for _, usage in charged):
            yield "the result counts fewer tokens than the provider"
        if (result.cost_usd or 0) < _cost(charged) - 1e-9:
            yield "the result's cost is below the provider's bill"


def _charge(record, attempt):
    outcome = record.outcome(attempt)
    lost = outcome is None or outcome.seq >= _next_life_seq(attempt.life)
    aborted = lost or (attempt.trouble == "ramble" and outcome.type == "request_failed")
    if attempt.reply and attempt.reply.usage and not aborted:
        return attempt.usage
    if not attempt.billed:
        return Usage()
    output = (
        0 if lost else min(attempt.streamed_tokens, attempt.streamed_tokens * attempt.service.density / 4)
    )
    if attempt.lingered:  # The run closed the request without hearing from it again.
        output = 0
    elif not lost and _has_shown_its_bill(record, attempt):
        output = max(output, min(attempt.service.hidden_output, attempt.request.max_output_tokens))
    return Usage(int(_foreseeable_input(record, attempt) * CUT_SHARE), output_tokens=int(output * CUT_SHARE))


def _is_stored(record, attempt):
    return getattr(record.outcome(attempt), "type", "") == "reply_received"


def _has_shown_its_bill(record, attempt):
    """The last step that this agent took in this process came from the same server, with its usage."""
    steps = [
        a
        for a in record.run_attempts
        if (a.life, a.agent) == (attempt.life, attempt.agent) and a.ended < attempt.began
        if a.reply and not a.request.text_only and _is_stored(record, a)
    ]
    return bool(steps) and steps[-1].service is attempt.service and steps[-1].reply.usage


def _foreseeable_input(record, attempt):
    """No client can know that a server counts far more than others do, until it has sent a bill."""
    if attempt.service.counts_more and not _has_shown_its_bill(record, attempt):
        return min(attempt.tokens, attempt.announced.estimated_tokens // 2)
    if attempt.service.density < HONEST_DENSITY:  # Nor how densely it will count text of a new kind.
        return min(attempt.tokens, attempt.announced.estimated_tokens)
    return attempt.tokens


def _warned(record, word):
    return any(event.type == "warning" and word in event.text for event in record.disk.events)


def _is_over(result, budget):
    return (result.cost_usd or 0) > (budget.cost_usd or 1e9) or result.usage.total_tokens > (
        budget.tokens or 1e18
    )


def _missing_closing_answers(record):
    """On a day with no other trouble, each sub-agent that a cap stops gets to say what it has."""
    calm = all(a.reply and a.trouble != "refuse" and not a.service.bills_oddly for a in record.attempts)
    budget, life = record.disk.state.budget, record.life
    if (
        not calm
        or life.order != "prompt"
        or life.interrupted_at is not None
        or budget.duration
        or budget.timeout
    ):
        return
    if record.result.pending or not set(record.result.limits_hit) <= {"cost_capped", "token_capped"}:
        return
    for agent in {attempt.agent for attempt in record.attempts} - {""}:
        if getattr(record.disk.by_agent[agent][-1], "stop_reason", "") == "completed":
            continue  # A reviewer ends with a call.
        last = [attempt for attempt in record.attempts if attempt.agent == agent][-1]
        stops = {event.reason for event in record.disk.by_agent[agent] if event.type == "guard_stopped"}
        above = {e.reason for e in record.events if e.type == "guard_stopped"} - {
            "cost_capped",
            "token_capped",
        }
        if (
            last.reply.message.tool_calls
            and not last.request.text_only
            and not above
            and (stops or record.result.limits_hit)
        ):
            yield "a sub-agent that a cap stopped got no closing answer"


def _next_life_seq(life):
    """A later power cut can take the journal back into this life."""
    lives = life.world.lives
    return min((later.first_seq for later in lives[lives.index(life) + 1 :]), default=1e9)


def _worst(record, attempt):
    tokens = _foreseeable_input(record, attempt)
    return Usage(tokens, 0, tokens, attempt.request.max_output_tokens)


def _cost(claims):
    return sum(prices.cost(usage) for attempt, usage in claims if (prices := attempt.service.info.prices))


def every_request_is_valid(record):
    for attempt in record.attempts:
        request = attempt.request
        yield from _faults_of(request.messages)
        # A summary may hold only steps of earlier runs, from after their last summary.
        is_summary = attempt.announced and attempt.announced.purpose == "summary"
        openers = ("user", "notice") if is_summary else ("user",)
        if not any(message.role in openers for message in request.messages):
            yield "a request has no task"
        if request.max_output_tokens < 1 or (request.messages[-1].role == "assistant" and not request.notice):
            yield "a request asks for nothing"
    if record.result:
        yield from _faults_of(record.result.messages)


def _faults_of(messages):
    waiting, seen = [], set()
    for message in messages:
        if isinstance(message, ToolResult):
            if not waiting or waiting.pop(0) != message.call_id:
                yield "a result has no call"
        elif waiting:
            yield "a call has no result"
        elif isinstance(message, AssistantMessage):
            for call in message.tool_calls:
                if call.id in seen or not _LEGAL_ID.fullmatch(call.id) or not _LEGAL_ID.fullmatch(call.name):
                    yield "a call's id or name is illegal, or used twice"
                waiting.append(call.id)
                seen.add(call.id)
        if not waiting and not message.content.strip():
            yield "a message is empty"
    if waiting:
        yield "a call has no result"


def a_crash_loses_and_repeats_nothing(record):
    life, disk = record.life, record.disk
    effects = Counter(
        execution.call_id for execution in record.world.executions if execution.name not in ("look", "browse")
    )
    started = {event.call_id for event in disk.events if event.type == "tool_started"}
    for call_id, times in effects.items():
        if times > 1:
            yield "a call with effects ran twice"
        if call_id not in started:
            yield "a call had effects that the journal doesn't know of"
        if call_id in record.results and record.results[call_id].state in ("never_started", "declined"):
            yield "a call that had effects is said not to have run"
    for execution in record.executions:
        if execution.beside and {"write", "deploy"} & {execution.name, *execution.beside}:
            yield "a call that conflicts with all ran beside another"
        is_durable = not life.disk_full and (life.death != "power cut" or execution.name != "look")
        had_time = not life.death or execution.ended < life.ended - record.slack
        if execution.output and is_durable and had_time:
            kept = record.results.get(execution.call_id)
            if not kept or not kept.content.startswith(execution.output[:12]):
                yield "a finished call lost its result"
    for attempt in record.attempts:
        sent = [(message.role, message.content) for message in attempt.request.messages]
        stored = [(message.role, message.content) for message in attempt.history[: len(sent)]]
        if sent != stored and not (attempt.announced and attempt.announced.left_out):
            yield "a request holds what the journal doesn't"
    if record.ran:
        if disk.synced < len(disk.events):
            yield "a power cut could still lose a run that has ended"
        if (record.result.messages, record.result.usage) != (disk.state.transcript(), disk.state.usage):
            yield "the journal doesn't give the run's result back"


def a_wait_loses_and_repeats_nothing(record):
    life, result, answers = record.life, record.result, record.world.answers
    for execution in record.executions:
        if execution.name == "deploy" and True not in answers.get(execution.call_id, ()):
            yield "a call ran that nobody had approved"
    for event in record.events:
        if event.type == "approval_answered" and event.approved not in (
            a is True for a in answers.get(event.call_id, ())
        ):
            yield "an answer that nobody gave was recorded"
        is_supplied = event.type == "tool_finished" and event.name == "browse" and event.state == "ok"
        if is_supplied and not event.clipped_chars and event.content not in answers.get(event.call_id, ()):
            yield "a call has a result that nobody supplied"
    answered = set()
    for event in record.disk.events:
        if event.type in ("approval_answered", "result_supplied"):
            answered.add((event.call_id, event.type))
        elif event.type == "approval_requested" and (event.call_id, "approval_answered") in answered:
            yield "an approval was asked for again, with nothing changed"
    if not result or not record.is_whole:
        return
    was_told = any(e.type == "warning" and "no answer was recorded" in e.text for e in record.events)
    if record.events and not was_told and not life.answers.keys() <= {call_id for call_id, _ in answered}:
        yield "an answer was lost"
    if result.stop_reason == "waiting":
        if not result.pending or result.pending != record.disk.state.pending():
            yield "the journal doesn't give what a waiting run waits for"
        if record.events and record.disk.synced < len(record.disk.events):
            yield "a power cut could still lose a wait"
        if any(e.type == "request_started" and e.purpose == "closing" and not e.agent for e in record.events):
            yield "a waiting run was asked for a closing answer"
    kinds = {pending.kind for pending in life.found_waiting}
    needs_answers = life.was_waiting and kinds and "time" not in kinds
    if needs_answers and not life.answers and record.attempts:
        yield "a resume with no answers sent a request"


def the_cached_prefix_survives(record):
    last = {}
    for attempt in record.world.attempts:
        announced = attempt.announced
        if not record.is_on_disk(announced) or announced.left_out:
            continue
        before = last.get(attempt.agent)
        if announced.purpose != "summary":
            last[attempt.agent] = attempt
        if not before or attempt.life is not record.life:
            continue
        old, new = before.request, attempt.request
        if (old.system, old.tools) != (new.system, new.tools):
            yield "the instructions or the tools changed"
        shared = min(len(old.messages), len(new.messages) if announced.purpose == "summary" else 10**9)
        if attempt.service is before.service and old.messages[:shared] != new.messages[:shared]:
            between = [event for event in record.after(before) if event.seq < announced.seq]
            if not any(event.type in ("context_rewritten", "attempt_started") for event in between):
                yield "the history changed with no recorded rewrite"


def nothing_is_silently_dropped(record):
    announced = [attempt.announced and attempt.announced.seq for attempt in record.attempts]
    if None in announced or len(set(announced)) < len(announced):
        yield "a request has no event"
    if not record.is_whole:
        return
    for attempt in record.attempts:
        yield from _unreported(record, attempt)
    for execution in record.executions:
        if not execution.output:
            continue
        kept = record.results[execution.call_id]
        whole = record.disk.outputs.get(kept.call_id, b"").decode() if kept.clipped_chars else kept.content
        if whole != execution.output:
            yield "a result was cut, and the rest is nowhere"
    delivered = Counter(event.text for event in record.disk.events if event.type == "steering_delivered")
    if max(delivered.values(), default=0) > 1:
        yield "steering was delivered twice"
    if record.result:
        yield from _unheard(record, delivered)


def _unreported(record, attempt):
    events = record.after(attempt)
    kinds = [event.type for event in events]
    until = kinds.index("request_started") if "request_started" in kinds else len(kinds)
    outcomes = [event for event in events[:until] if event.type in _OUTCOMES]
    if len(outcomes) != 1 or (outcomes[0].type == "reply_received" and not attempt.reply):
        yield "an attempt doesn't have exactly one true outcome"
    told = {"retry_scheduled", "model_switched", "warning", "guard_nudged", "guard_stopped"}
    if outcomes[0].type == "request_failed" and until < len(kinds) and not told & set(kinds[:until]):
        yield f"a retry has no event, after {attempt.trouble} in a {attempt.announced.purpose}"


def _unheard(record, delivered):
    life, heard = record.life, record.life.heard
    if [event for event in heard if event.seq] != record.events:
        yield "the listener and the journal got different events"
    if [event.type for event in heard if not event.agent].count("run_finished") < 1:
        yield "the listener heard of no end"
    warned = any(event.type == "warning" and "steering" in event.text for event in heard)
    if not warned and any(text not in delivered for text in life.steering):
        yield "steering was dropped with no warning"
    if not record.lingered:
        yield from _misshown(heard)
    if record.ran:
        yield from _left_open(record)


def _misshown(heard):
    """Text that a listener was shown joins the history, or is taken back."""
    shown = defaultdict(str)
    for event in heard:
        match event:
            case TextDelta():
                shown[event.agent] += event.text
            case TextDiscarded():
                shown[event.agent] = ""
            case (
                ReplyReceived(purpose="step" | "closing", message=AssistantMessage(content=text))
                | RequestFailed(kept_text=text)
            ) if text or isinstance(event, ReplyReceived):
                if shown.pop(event.agent, "") != text:
                    yield "the text that was shown isn't the text that was stored"
    if any(shown.values()):
        yield "text was shown, and neither stored nor taken back"


def _left_open(record):
    run = record.disk.events[record.disk.state.run.started.seq :]
    listed = {call.id for call in record.result.stopped_tool_calls + record.result.declined_tool_calls}
    kept = {each.call.id for state in record.disk.state.walk() for each in state.batch.unfinished()}
    if kept and record.result.stop_reason not in ("interrupted", "failed", "timed_out", "waiting"):
        yield "a call was left open, although the run can't go on with it"
    for call in (call for e in run if e.type == "reply_received" for call in e.message.tool_calls):
        if call.id in kept:
            continue
        if call.id not in record.results:
            yield "a call has no result event"
        if record.results[call.id].state not in ("ok", "error", "timed_out") and call.id not in listed:
            yield "the result doesn't list a call that was stopped or declined"
    reports = " ".join(e.text for e in run if e.type == "notice_added" and e.cause == "subagent")
    last_attempt = max((event.seq for event in run if event.type == "attempt_started"), default=0)
    for start in (event for event in run if event.type == "run_started"):
        turns = [e.type for e in record.disk.by_agent[start.agent] if e.type.startswith(("run_", "request_"))]
        if turns[-1] != "run_finished":
            yield "a sub-agent has no end"
        # A new attempt starts without the last one's steps, and so without its sub-agents.
        is_owed = start.background and "/" not in start.agent and start.seq > last_attempt
        if record.result.ok and is_owed and start.agent not in reports:
            yield "the run completed without a sub-agent's report"


def the_only_copy_is_never_destroyed(record):
    files, undo = record.world.files, record.life.result
    if not files:
        return
    if files.wiped:
        yield "a file tool wiped a line that the model had never seen"
    if any("redacted" in line for line in files.on_disk()):
        yield "a marker was written over a key"
    if any(KEY in event.to_json() for event in record.events):
        yield "a key reached the journal"
    if not isinstance(undo, Undo):
        return

    gone = (
        undo.before.keys() - undo.after.keys() - (undo.before if undo.redone is None else undo.redone).keys()
    )
    gone = [line for line in gone if not _is_named(files, line, undo.warned)]
    if any(not line.startswith("model") for line in gone):
        yield "undo destroyed a line of the user's"
    for line in files.owed - undo.after.keys():
        if not _is_named(files, line, undo.said):
            yield f"undo neither {'kept' if line in undo.before else 'put back'} nor named a line"
    if gone:
        yield "redo didn't bring back what undo took"


def verified_means_judged(record):
    world, result, files = record.world, record.result, record.world.files
    scenario = world.scenario
    if not result or not record.is_whole or not record.events:
        return
    judges = ["check"] * scenario.checked + ["review"] * scenario.reviewed
    if result.verified != (result.ok and bool(judges)):
        yield f"a run that ended {result.stop_reason} has verified={result.verified}"
    if files and scenario.protects and files.protected() != files.protected_at_start:
        yield "a protected file isn't as the user left it"
    if not result.verified:
        return
    effects = [each.began for each in world.executions if each.name != "look"]
    last_change = max([*effects, files.last_change if files else 0])
    for judge in judges:
        if not any(by == judge and passed and moment >= last_change for by, passed, moment in world.verdicts):
            yield f"no {judge} passed the final state"
    if files and scenario.protects and scenario.checked and files.judged != files.protected_at_start:
        yield "the check saw a protected file that had been changed"


def each_attempt_starts_afresh(record):
    run = record.disk.events[record.disk.state.run.started.seq :] if record.disk.state.run.started else []
    numbers = [event.number for event in run if event.type == "attempt_started"]
    if numbers != list(range(2, len(numbers) + 2)) or len(numbers) >= record.world.scenario.attempts:
        yield "an attempt was repeated, skipped or one too many"
    if record.ran and record.result.attempts != len(numbers) + 1:
        yield "the result miscounts the attempts"
    told = " ".join(event.text for event in run if event.type == "warning")
    for start in (event for event in record.events if event.type == "attempt_started"):
        first = next((a for a in record.attempts if not a.agent and a.announced.seq > start.seq), None)
        if not first:
            continue
        earlier = {e.call_id for e in run if e.type == "tool_finished" and e.seq < start.seq}
        if any(getattr(message, "call_id", None) in earlier for message in first.request.messages):
            yield "an attempt saw the last one's steps"
        files = record.world.files
        for line in (first.files.keys() - files.at_start.keys()) | (
            files.at_start.keys() - first.files.keys()
        ):
            by_run = line.startswith("model") or line in files.at_start
            # Checkpoints don't hold what a command does to ignored files.
            is_covered = not any(re.search(r"^\.env$|^data/|\.log$", path) for path in files.homes[line])
            if by_run and is_covered and not _is_named(files, line, told):
                yield f"an attempt didn't start from the same files, and nobody was told: {line}"


def _is_named(files, line, text):
    words = set(re.findall(r"[\w./]*\w", text))
    return any({path, path.partition("/")[0]} & words for path in files.homes[line])


def nothing_is_left(record):
    for leftover in record.life.leftovers:
        yield f"something was left: {leftover}"


PROMISES = (
    every_run_ends_with_a_result,
    caps_hold,
    every_request_is_valid,
    a_crash_loses_and_repeats_nothing,
    a_wait_loses_and_repeats_nothing,
    the_cached_prefix_survives,
    nothing_is_silently_dropped,
    the_only_copy_is_never_destroyed,
    verified_means_judged,
    each_attempt_starts_afresh,
    nothing_is_left,
)
