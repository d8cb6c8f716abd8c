import click

from tenuto.cli.commands.diff import show_patch
from tenuto.cli.confirm import agreed, yes_option
from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings
from tenuto.session.conversations import opened, resolve
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import run_to_end
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.undo import Outcome, caveats, undo


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--to",
    type=click.IntRange(0),
    default=0,
    metavar="STEP",
    help="Keep what was done up to and including this iteration.",
)
@click.option("--run", type=click.IntRange(1), metavar="N", help="The conversation's Nth run, not its last.")
@click.option("--redo", is_flag=True, help="Bring back what the last undo removed or overwrote.")
@yes_option
@pass_settings("journal", "workspace")
def command(name: str, to: int, run: int | None, redo: bool, yes: bool, settings: Settings) -> int:
    """Put back the files that a run changed. It takes the conversation's last run that may have changed any.

    Shows the diff and asks first. What it removes or overwrites is saved, and --redo brings that back.
    A file that someone else has changed since is left alone, and named.
    """
    if redo and (to or run):
        raise SettingsError("--redo takes back the last undo, so it goes without --to and --run.")

    async def confirm(plan: Plan) -> bool:
        _show(plan)
        return yes or agreed(f"Put these back in {one_line(str(plan.workspace))}?")

    async def go() -> list[Outcome]:
        async with opened(settings) as store:
            found = await resolve(store, name)
            return await undo(store, found.id, to=to, run=run, redo=redo, confirm=confirm)

    outcomes = run_to_end(go())
    for outcome in outcomes:
        click.echo("\n".join([outcome.plan.title] * outcome.plan.empty + outcome.lines()))
    if not outcomes and redo:
        click.echo("Nothing to bring back: there is no undo to take back.")
    elif not outcomes:
        click.echo("Nothing to put back: no run of this conversation changed a file.")
    if any(not outcome.applied and not outcome.plan.empty for outcome in outcomes):
        return 1
    return 0 if all(outcome.complete for outcome in outcomes) else 3


def _show(plan: Plan) -> None:
    click.secho(plan.title, bold=True)
    show_patch(plan.diff)
    for line in caveats(plan):
        click.echo(line)
