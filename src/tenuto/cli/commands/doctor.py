"""`tenuto doctor`: check the chosen model from the key to a tool round trip, and say what to fix."""

import json

import click

from tenuto.cli.options import json_option, pass_settings
from tenuto.config.settings import Settings

_MARKS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@click.command()
@click.option(
    "--full",
    is_flag=True,
    help="Also try a long call, reasoning, the cache, a closing request and an image. It costs a few cents.",
)
@json_option
@pass_settings(without=("conversation",))
def command(full: bool, as_json: bool, settings: Settings) -> int:
    """Check the model's key, endpoint, window, price and tool calls, and the sandbox.

    It sends two short requests to the model. With --full it sends six more, and prints a report that can be
    pasted into a bug.
    """
    import platform
    from dataclasses import asdict

    from tenuto import __version__
    from tenuto.config.build import build_model
    from tenuto.models.doctor.checks import check_sandbox, run_checks
    from tenuto.models.doctor.probe import Finding
    from tenuto.util.tasks import run_to_end
    from tenuto.util.text import printable

    findings: list[Finding] = []

    def progress(line: str) -> None:
        click.echo(printable(line), err=True)

    def show(finding: Finding) -> None:
        findings.append(finding)
        if not as_json:
            mark = click.style(f"{finding.status:<8}", fg=_MARKS[finding.status])
            detail = ("\n" + " " * 19).join(map(printable, finding.detail.splitlines()))
            click.echo(f"{mark} {finding.check:<9} {detail}".rstrip())

    async def examine() -> None:
        async for finding in run_checks(
            lambda: build_model(settings),
            progress,
            reasoning=settings.reasoning,
            stream=settings.stream,
            timeout=settings.timeout,
            full=full,
            max_cost=settings.max_cost,
        ):
            show(finding)

    for warning in settings.warnings:
        progress(f"tenuto: {warning}")
    system = (
        f"Tenuto {__version__}, Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    )
    if full and not as_json:
        click.echo(system)
    run_to_end(examine())
    show(check_sandbox(settings.sandbox))
    failure = next((finding for finding in findings if finding.status == "failed"), None)
    if as_json:
        report = {"ok": failure is None, "checks": [asdict(finding) for finding in findings]}
        click.echo(json.dumps({**report, "system": system} if full else report))
    return 0 if failure is None else 2 if failure.check in ("model", "key") else 1
