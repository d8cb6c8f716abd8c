import json
import sys

import pytest
from click.testing import CliRunner

from tenuto.cli.commands import mcp, trust
from tests.plugins.common import rough_args


def listed(workspace, *, trusted=True, **servers):
    entries = {
        name: {"command": sys.executable, "args": rough_args(**each)} for name, each in servers.items()
    }
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": entries}))
    if trusted:
        CliRunner().invoke(trust.command, ["--workspace", str(workspace)])
    return CliRunner().invoke(mcp.command, ["list", "--workspace", str(workspace)])


@pytest.mark.slow
def test_the_list_skips_what_a_run_skips_and_fails_with_a_server(tmp_path):
    typo = {"name": "typo", "inputSchema": {"type": "object", "properties": {"a": {"type": "strng"}}}}
    done = listed(tmp_path, rough={"tools": [typo, {"name": "good"}]})
    assert done.exit_code == 0 and "rough_good" in done.stdout and "rough_typo" not in done.stdout
    assert "typo" in done.stderr
    assert listed(tmp_path, rough={}, dead={"die": "no key"}).exit_code == 1


@pytest.mark.parametrize("toml", [False, True])
def test_untrusted_servers_are_not_said_to_be_missing(tmp_path, toml):
    if toml:
        (tmp_path / "tenuto.toml").write_text('[mcp.notes]\ncommand = "true"\n')
        done = CliRunner().invoke(mcp.command, ["list", "--workspace", str(tmp_path)])
    else:
        done = listed(tmp_path, trusted=False, rough={})
    assert done.exit_code == 1 and "tenuto trust" in done.stderr and "Add one" not in done.stdout
