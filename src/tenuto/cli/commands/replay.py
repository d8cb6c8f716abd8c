import asyncio
import json
import os
import sys
from collections.abc import Iterator

import click

from tenuto.cli.options import json_option, pass_settings
from tenuto.config.settings import Settings
from tenuto.guards.stall import StallGuard
from tenuto.report.atif.documents import FILE_BYTES
from tenuto.report.atif.read import Malformed, Trajectory, read_trajectories, trajectory_of
from tenuto.report.atif.write import to_atif
from tenuto.report.replay import Verdict, replay
from tenuto.session.conversations import opened, read_events, resolve
from tenuto.session.describe import counted
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line

_NO_RESULTS = (
    "Every result in {} is empty, so repeated calls look like a stall. "
    "A result belongs in observation.results, with its call's id as source_call_id."
)
_SUFFIXES = (".json", ".jsonl", ".gz")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--strict/--no-strict", default=None, help="Judge a stall by the calls alone.")
@click.option("--exempt", metavar="TOOL", multiple=True, help="A tool that never counts towards a stall.")
@click.option(
    "--max-iterations", type=click.IntRange(1), metavar="N", help="Also apply this iteration limit."
)
@json_option
@pass_settings("journal")
def command(
    paths: tuple[str, ...],
    strict: bool | None,
    exempt: tuple[str, ...],
    max_iterations: int | None,
    as_json: bool,
    settings: Settings,
) -> int:
    """Try the guards on recorded runs, with no model and no tools.

    A PATH is an ATIF file (.json or .jsonl, gzipped or not), - for standard input, or a conversation's id.
    """
    stall = StallGuard(
        strict=settings.stall_strict if strict is None else strict, exempt=(*settings.stall_exempt, *exempt)
    )
    verdicts, status = [], 0
    for path in paths:
        for found in _read(path, settings):
            if isinstance(found, str):
                click.echo(f"tenuto: {one_line(found, 2_000)}", err=True)
                status = 2
                continue
            verdicts.append(verdict := replay(found, stall, max_iterations))
            if as_json:
                line = {"id": found.id, "nudged_at": verdict.nudged_at, "stopped_at": verdict.stopped_at}
                print(json.dumps(line))
            elif summary := _summary(verdict):
                print(f"{one_line(found.id or path, 1_000)}: {summary}")
    if verdicts and not as_json:
        nudged, stopped = sum(bool(v.nudged_at) for v in verdicts), sum(bool(v.reason) for v in verdicts)
        print(f"{counted(len(verdicts), 'run')}: {nudged:,} nudged, {stopped:,} stopped.")
    return status


def _summary(verdict: Verdict) -> str:
    parts = [f"nudged at step {', '.join(map(str, verdict.nudged_at))}"] if verdict.nudged_at else []
    parts += [f"stopped at step {verdict.stopped_at} ({verdict.reason})"] if verdict.reason else []
    return "; ".join(parts)


def _read(path: str, settings: Settings) -> Iterator[Trajectory | str]:
    """Its runs, and a sentence for each fault, so that one bad run doesn't hide the others."""
    try:
        if path != "-" and (os.path.isdir(path) or not os.path.lexists(path)):
            yield asyncio.run(_conversation(path, settings))
            return
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(FILE_BYTES + 1)
    except SettingsError as error:
        yield _not_found(path, error)
        return
    except OSError as error:
        yield f"Can't read {path}: {error.strerror}."
        return
    has_calls = has_results = False
    for found in read_trajectories(data, path):
        if isinstance(found, Malformed):
            yield f"{path}, line {found.line}: {found.problem}"
            continue
        calls = [call for step in found.steps for call in step.calls]
        has_calls, has_results = has_calls or bool(calls), has_results or any(call.result for call in calls)
        yield found
    if has_calls and not has_results:
        click.echo(f"tenuto: warning: {_NO_RESULTS.format(one_line(path, 1_000))}", err=True)


async def _conversation(name: str, settings: Settings) -> Trajectory:
    """By way of its export, so that a step has the same number in both."""
    async with opened(settings) as store:
        found = await resolve(store, name)
        return trajectory_of(to_atif(found.id, await read_events(store, found.id)))


def _not_found(path: str, error: SettingsError) -> str:
    if os.path.isdir(path):
        return f"{path} is a folder. Name the files in it, as in {os.path.join(path, '*.json')}"
    return (
        f"There is no file {path}." if path.lower().endswith(_SUFFIXES) else f"{path} is not a file. {error}"
    )
