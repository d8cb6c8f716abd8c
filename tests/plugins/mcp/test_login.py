import urllib.request

import pytest
from click.testing import CliRunner

from tenuto import McpServer, workspace_tools
from tenuto.cli.commands import mcp
from tenuto.testing import call
from tests.plugins.common import run, texts, warnings
from tests.plugins.servers.oauth import OAuthServer
from tests.support.tool_calls import caller

pytestmark = pytest.mark.slow
WHO = call("work_whoami")


@pytest.fixture
def site(isolated_home, monkeypatch):
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr("webbrowser.open", lambda url: browser.open(url).close())
    with OAuthServer() as server:
        (isolated_home / "config.toml").write_text(f'[mcp.work]\nurl = "{server.url}"\n')
        yield server


@pytest.fixture
def command(tmp_path):
    return lambda *words: CliRunner().invoke(mcp.command, [*words, "--workspace", str(tmp_path)])


def test_a_login_is_used_and_refreshed_by_runs_that_never_open_a_browser(site, command):
    server = McpServer("work", url=site.url)
    assert "tenuto mcp login work" in warnings(run(["Done."], tools=[server]))[0]
    assert command("list").stdout.startswith("work: needs a login") and not site.visits
    assert command("login", "work").stdout == "Logged in.\nwork: connected, 1 tool\n  work_whoami\n"

    def expire(_):
        site.access = None
        return WHO

    played = run([WHO, expire, "Done."], tools=[server])
    assert texts(played) == ["Ann, with [redacted:Authorization]"] * 2
    assert site.grants == ["authorization_code", "refresh_token"]

    def revoke(_):
        site.access = site.refresh = None
        return WHO

    assert "tenuto mcp login work" in texts(run([revoke, "Done."], tools=[server]))[0]
    assert command("list").stdout.startswith("work: needs a login") and site.visits == 1
    assert "connected" in command("login", "work").stdout


def test_the_token_is_out_of_sight_of_other_users_and_of_the_agent(site, command, isolated_home, tmp_path):
    command("login", "work")
    [store] = (isolated_home / "mcp-logins").iterdir()
    assert site.access.encode() in store.read_bytes()
    assert (store.stat().st_mode & 0o077, store.parent.stat().st_mode & 0o077) == (0, 0)
    use = caller(isolated_home.parent, permissions="all")
    assert use("read_file", path=str(store)).state == "declined"
    played = run(
        [call("shell", command=f"wc -c {store}"), "Done."],
        tools=workspace_tools(isolated_home.parent, permissions="all"),
    )
    if any("without a sandbox" in text or "no sandbox" in text.lower() for text in warnings(played)):
        pytest.skip("there is no sandbox here")
    assert "No such file" in texts(played)[0]


@pytest.mark.parametrize(("habit", "cause"), [("registers", "send it as a header"), ("consents", "failed")])
def test_a_login_that_fails_says_why(site, command, habit, cause):
    setattr(site, habit, False)
    assert cause in str(command("login", "work").exception)
    assert "Did you mean 'work'" in str(command("login", "wrok").exception)
