"""Keeping the meter up to date, from events."""

import time

from tenuto.core import events as ev
from tenuto.core.usage import Spend
from tenuto.terminal.render.status import Meter


def measure(meter: Meter, event: ev.Event) -> None:
    if isinstance(event, ev.ReplyReceived | ev.RequestFailed):
        meter.run.add(event.usage, event.cost_usd)
        meter.total.add(event.usage, event.cost_usd)
    if event.agent:
        return
    match event:
        case ev.RunStarted() | ev.RunResumed():
            meter.model, meter.budget, meter.began = event.model, event.budget, time.monotonic()
            if isinstance(event, ev.RunStarted):
                meter.run, meter.iterations = Spend(), 0
        case ev.RequestStarted(purpose="step"):
            meter.context, meter.window = event.estimated_tokens, event.context_window
            meter.iterations = event.iteration
        case ev.ReplyReceived(purpose="step", estimated=False):
            meter.context = event.usage.total_tokens
        case ev.ContextRewritten():
            meter.context = event.tokens_after
        case ev.ModelSwitched():
            meter.model = event.model
        case ev.RunFinished():
            meter.began, meter.seconds, meter.iterations = None, event.seconds, event.iterations
