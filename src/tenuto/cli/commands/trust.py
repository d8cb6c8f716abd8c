from collections.abc import Iterator
from pathlib import Path

import click

from tenuto.cli.options import given_flags, setting_options
from tenuto.config.load import MCP_JSON, WORKSPACE_CONFIG, find_workspace
from tenuto.config.mcp_json import configured_servers
from tenuto.config.settings import Settings
from tenuto.config.toml import parse_config, text_if_present
from tenuto.config.trust import split_untrusted
from tenuto.config.user import Grants, digest, read_grants, write_grants
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line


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
    config, listing = workspace / WORKSPACE_CONFIG, workspace / MCP_JSON
    texts = {path: text for path in (config, listing) if (text := text_if_present(path)) is not None}
    if not texts:
        yield f"Nothing to trust: {workspace} has no {WORKSPACE_CONFIG} or {MCP_JSON}."
        return
    if config in texts:
        layer = parse_config(config, texts[config])
        for warning in layer.pop("warnings", ()):
            _warn(warning)
        _, granted = split_untrusted(layer, Settings())
        yield f"Trusted {config}" + (f", which may now set: {', '.join(granted)}." if granted else ".")
    trusted = {path.name: digest(text) for path, text in texts.items()}
    write_grants(workspace, Grants(trusted, read_grants(workspace).allow))
    if listing in texts:
        servers = configured_servers(Settings(workspace=workspace, mcp_json=listing), _warn)
        names = ", ".join(server.name for server in servers)
        yield f"Trusted {listing}, which " + (
            f"may now start: {names}." if names else "has no usable server."
        )


def _warn(text: str) -> None:
    click.echo(f"warning: {one_line(without_password(text), 2000)}", err=True)
