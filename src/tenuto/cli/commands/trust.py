from collections.abc import Iterator
from pathlib import Path

import click

from tenuto.cli.config import parse_config, text_if_present
from tenuto.cli.loading import MCP_JSON, WORKSPACE_CONFIG, find_workspace
from tenuto.cli.options import given_flags, setting_options
from tenuto.cli.preferences import Grants, digest, read_grants, write_grants
from tenuto.cli.settings import Settings
from tenuto.cli.untrusted import split_untrusted
from tenuto.core.text import one_line


@click.command()
@click.option("--revoke", is_flag=True, help='Take the trust back, and forget the saved "always" rules.')
@setting_options("workspace")
def command(revoke: bool) -> None:
    """Let this workspace's tenuto.toml and .mcp.json start programs, change endpoints and widen permissions.

    Read them first. A file that changes needs trusting again.
    """
    workspace = find_workspace(given_flags().get("workspace"))
    if revoke:
        write_grants(workspace, Grants())
    for line in [f"{workspace} is no longer trusted."] if revoke else list(_trust(workspace)):
        print(one_line(line, 2000))


def _trust(workspace: Path) -> Iterator[str]:
    trusted = {}
    for path in (workspace / WORKSPACE_CONFIG, workspace / MCP_JSON):
        if (text := text_if_present(path)) is None:
            continue
        trusted[path.name] = digest(text)
        if path.name == MCP_JSON:
            yield f"Trusted {path}, whose servers will now be started."
        else:
            _, granted = split_untrusted(parse_config(path, text), Settings())
            yield f"Trusted {path}" + (f", which may now set: {', '.join(granted)}." if granted else ".")
    if trusted:
        write_grants(workspace, Grants(trusted, read_grants(workspace).allow))
    else:
        yield f"Nothing to trust: {workspace} has no {WORKSPACE_CONFIG} or {MCP_JSON}."
