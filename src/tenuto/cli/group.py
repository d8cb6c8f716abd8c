"""The table of commands. One is imported only to run it, so that help and start-up stay quick."""

import importlib
import os
from dataclasses import replace
from typing import Any

import click

from tenuto.cli.options import given_flags, setting_options
from tenuto.config.values import suggestion

COMMANDS = {
    "run": "Run a task to its end, with no one watching.",
    "resume": "Go on after a crash, a failure, an interrupt or a cap.",
    "attach": "Follow a live run to its result.",
    "approve": "Allow a call that a run waits for.",
    "deny": "Refuse a call that a run waits for.",
    "answer": "Answer a question that a run waits for.",
    "steer": "Queue a message for a live run.",
    "stop": "Interrupt a live or waiting run.",
    "list": "List conversations, and which are live, waiting or crashed.",
    "show": "Show a conversation.",
    "fork": "Copy a conversation, to go on from it another way.",
    "diff": "Print what a run changed, as a patch.",
    "undo": "Put back the files that a run changed.",
    "stats": "Show spend, cache hits, stop reasons and the costliest tools.",
    "export": "Print a conversation as a report, a trajectory or events.",
    "replay": "Try the guards on recorded runs.",
    "prune": "Delete old conversations, to free space.",
    "trust": "Let this workspace's config start programs and widen permissions.",
    "doctor": "Check the settings, the model and the sandbox.",
    "mcp": "List the MCP servers, or log in to one.",
    "acp": "Serve an editor, over the Agent Client Protocol.",
    "worker": "Serve runs for a fleet.",
    "submit": "Send prompts to a fleet.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"tenuto.cli.commands.{cmd_name}").command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[str | None, Any, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            hint = suggestion(args[0], COMMANDS) or ' To run a task, use: tenuto run "PROMPT".'
            raise click.UsageError(f"No such command {args[0][:60]!r}.{hint}", ctx)
        return args[0], self.get_command(ctx, args[0]), args[1:]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))
        click.Command.format_options(self, ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """They were listed above the options, from the table."""


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("--continue", "continue_last", is_flag=True, help="Open this folder's last conversation.")
@click.option("--plan", is_flag=True, help="Open the app in plan mode, where the model only reads.")
@setting_options()
@click.version_option(package_name="tenuto", message="tenuto %(version)s")
@click.pass_context
def tenuto(context: click.Context, /, continue_last: bool, plan: bool) -> None:
    """An agent runtime for long, unattended runs. With no command, it opens the terminal app."""
    if context.invoked_subcommand:
        if continue_last:
            raise click.UsageError("--continue opens the terminal app. Elsewhere, use --conversation ID.")
        if plan:
            raise click.UsageError("--plan opens the terminal app. Elsewhere, use --permissions read.")
        return
    from tenuto.config.load import load_settings

    settings = replace(load_settings(given_flags()), plan=plan)
    if not (os.isatty(0) and os.isatty(1)):
        raise click.UsageError('The terminal app needs a terminal. In a script, use: tenuto run "PROMPT".')
    from tenuto.terminal import app

    app.main(settings, continue_last)
