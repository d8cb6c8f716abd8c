import click

from tenuto.cli.confirm import agreed, yes_option
from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings
from tenuto.session.conversations import opened, resolve
from tenuto.util.tasks import run_to_end
from tenuto.util.text import one_line, printable
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.undo import Outcome, caveats, undo

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--to",
    type=click.IntRange(0),
    default=0,
    metavar="STEP",
    help="Keep what was done up to and including this iteration.",
)
@yes_option
@pass_settings("journal", "workspace")
def command(name: str, to: int, yes: bool, settings: Settings) -> int:
    """Put back the files that a run changed. It takes the conversation's last run that changed any.

    Shows the diff and asks first. A file that someone else has changed since is left alone, and named.
    """

    async def confirm(plan: Plan) -> bool:
        _show(plan)
        return yes or agreed(f"Put these back in {one_line(str(plan.workspace))}?")

    async def go() -> list[Outcome]:
        async with opened(settings) as store:
            return await undo(store, (await resolve(store, name)).id, to=to, confirm=confirm)

    outcomes = run_to_end(go())
    for outcome in outcomes:
        click.echo("\n".join(outcome.lines()))
    if not outcomes:
        click.echo("Nothing to put back: no run of this conversation changed a file that checkpoints cover.")
    if any(not outcome.applied and not outcome.plan.empty for outcome in outcomes):
        return 1
    return 3 if any(outcome.conflicts for outcome in outcomes) else 0


def _show(plan: Plan) -> None:
    for line in printable(plan.diff).splitlines():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    for line in caveats(plan):
        click.echo(line)
