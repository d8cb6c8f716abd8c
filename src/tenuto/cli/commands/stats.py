import asyncio
import json
from collections.abc import Iterator
from typing import Any

import click

from tenuto.cli.options import json_option, pass_settings
from tenuto.config.settings import Settings
from tenuto.core.errors import JournalError
from tenuto.report.stats import Stats
from tenuto.session.conversations import opened, read_events, resolve
from tenuto.session.describe import counted
from tenuto.session.figures import duration, money, percent
from tenuto.util.text import one_line

_TOOLS_SHOWN = 8


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@json_option
@pass_settings("journal", "workspace")
def command(name: str | None, as_json: bool, settings: Settings) -> int:
    """Show spend, cache hits, stop reasons and the costliest tools, of one conversation or of all."""
    stats, whole = asyncio.run(_read(settings, name))
    if as_json:
        print(json.dumps(stats.to_dict()))
    elif stats.counts["conversations"]:
        print("\n".join(_lines(stats.to_dict())))
    elif whole:
        click.echo('No conversations yet. Start one with: tenuto run "PROMPT"', err=True)
    return 0 if whole else 1


async def _read(settings: Settings, name: str | None) -> tuple[Stats, bool]:
    stats, whole = Stats(), True
    async with opened(settings) as store:
        for found in await store.conversations() if name is None else [await resolve(store, name)]:
            try:
                stats.add(await read_events(store, found.id), live=found.status == "live")
            except JournalError as error:
                if name is not None:
                    raise
                click.echo(one_line(f"tenuto: '{found.id}' is left out. {error}", 2_000), err=True)
                whole = False
    return stats, whole


def _lines(stats: dict[str, Any]) -> Iterator[str]:
    usage, tools = stats["usage"], stats["tools"]
    nouns = {"conversations": "conversation", "runs": "run", "iterations": "iteration", "requests": "request"}
    nouns |= {key: noun for key, noun in (("subagents", "sub-agent"), ("nudges", "nudge")) if stats[key]}
    yield ", ".join(counted(stats[key], noun) for key, noun in nouns.items())
    yield ""
    yield f"Spend           {money(stats['cost_usd'], stats['cost_complete'])}"
    yield f"Tokens          {usage['input_tokens']:,} in, {usage['output_tokens']:,} out"
    yield f"Cache hit rate  {percent(stats['cache_hit_rate'])}"
    yield from _table(
        ("STOP REASON", "RUNS"), [(why, f"{runs:,}") for why, runs in stats["stop_reasons"].items()]
    )
    yield from _table(
        ("MODEL", "SPEND", "TOKENS IN", "TOKENS OUT", "CACHE HITS"), [*map(_model, stats["models"])]
    )
    slowest = sorted(tools, key=lambda tool: -tool["seconds"])
    for heading, ranked in (("TOOL, BY TOKENS", tools), ("TOOL, BY TIME", slowest)):
        yield from _table(
            (heading, "TOKENS SENT", "TIME", "CALLS", "ERRORS"), [*map(_tool, ranked[:_TOOLS_SHOWN])]
        )


def _model(model: dict[str, Any]) -> tuple[str, ...]:
    tokens = (f"{model['usage'][kind]:,}" for kind in ("input_tokens", "output_tokens"))
    spend = money(model["cost_usd"], model["cost_complete"])
    return one_line(model["name"], 60), spend, *tokens, percent(model["cache_hit_rate"])


def _tool(tool: dict[str, Any]) -> tuple[str, ...]:
    tokens, calls, errors = (f"{tool[key]:,}" for key in ("input_tokens", "calls", "errors"))
    return one_line(tool["name"], 64), tokens, duration(tool["seconds"]), calls, errors


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> Iterator[str]:
    if not rows:
        return
    first, *widths = (max(map(len, column)) for column in zip(headings, *rows, strict=True))
    yield ""
    for name, *cells in (headings, *rows):
        yield "  ".join([name.ljust(max(first, 15)), *map(str.rjust, cells, widths)])
