"""The filtering proxy. Every name here is one that the tests point at their own loopback servers."""

import asyncio
import base64
import io
import json
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tenuto import Agent, workspace_tools
from tenuto.core.tool import Wait
from tenuto.permissions.hosts import Origin
from tenuto.permissions.policy import Policy
from tenuto.testing import ScriptedModel, reply
from tenuto.util.errors import SettingsError
from tenuto.workspace.sandbox.network.hosts import Blocked, HostFilter
from tests.support.tool_calls import play
from tests.workspace.sandboxed import run, sandboxed, shell, tools_in, web_server

pytestmark = pytest.mark.usefixtures("own_names")
with_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


@sandboxed
@with_curl
def test_only_the_allowed_host_is_reached_with_or_without_the_proxy(work):
    with web_server() as allowed, web_server() as other:
        here, there = f"good.test:{allowed.port}", f"bad.test:{other.port}"
        get, post, tunnel, blocked, blocked_tunnel, wrong_port, direct = run(
            work,
            f"curl -sS -H 'Host: bad.test' http://{here}/a?b",
            f"curl -sS -d body http://{here}/",
            f"curl -sSp http://{here}/",
            f"curl -sSf http://{there}/",
            f"curl -sSp http://{there}/",
            f"curl -sSf http://good.test:{other.port}/",
            f"curl -sS --noproxy '*' http://127.0.0.1:{other.port}/",
            allow_hosts=[here],
        )
    assert get.content == post.content == tunnel.content == "hello\n"
    assert [(line, head["Host"], body) for line, head, body in allowed.seen[:2]] == [
        ("GET /a?b", here, b""),
        ("POST /", here, b"body"),
    ]
    assert all(f"--allow-host {there}" in c.content for c in (blocked, blocked_tunnel))
    assert wrong_port.state == direct.state == "error" and not other.seen


@sandboxed
def test_the_proxy_answers_nonsense_and_passes_on_only_the_first_request(work, monkeypatch):
    def send(text):
        return f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{text}' >&3; head -1 <&3"

    get = r"GET {} HTTP/1.1\r\nHost: x\r\n\r\n".format
    nonsense = [r"hello\r\n\r\n", get("/"), get("http://a.test:x/"), get("ftp://a.test/"), get("http://[/")]
    with web_server() as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        two = get("http://a.test/") + get("http://b.test/")
        *refused, first = run(work, *map(send, [*nonsense, two]), allow_hosts=["a.test"])
    assert [c.content.split()[1] for c in (*refused, first)] == ["400"] * 5 + ["200"]
    assert [(line, body) for line, _, body in proxy.seen] == [("GET http://a.test/", b"")]


@sandboxed
@with_curl
def test_a_named_loopback_host_is_reached_and_the_sandboxes_own_servers_still_are(work):
    serve = f"{sys.executable} -m http.server -b 127.0.0.1 8123 2>/dev/null"
    with web_server() as server:
        outside, inside = run(
            work,
            f"curl -sS http://127.0.0.1:{server.port}/",
            f"echo mine > f; {serve} > up & until [ -s up ]; do sleep 0.01; done; curl -s localhost:8123/f",
            allow_hosts=f"127.0.0.1:{server.port}",
        )
    assert (outside.content, inside.content) == ("hello\n", "mine\n")


@sandboxed
@with_curl
def test_it_chains_to_the_users_proxy_whose_password_commands_never_see(work, monkeypatch):
    with web_server() as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        commands = [
            "curl -s http://a.corp.invalid/x",
            "curl -sp http://b.corp.invalid",
            "curl -s corp.invalid",
        ]
        plain, tunnel, apex, variables = run(work, *commands, "env", allow_hosts=["*.corp.invalid"])
    assert plain.content == tunnel.content == "hello\n" and "--allow-host corp.invalid" in apex.content
    assert [line for line, _, _ in proxy.seen] == [
        "GET http://a.corp.invalid/x",
        "CONNECT b.corp.invalid:80",
        "GET /",
    ]
    assert proxy.seen[1][1]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "p%40ss" not in variables.content


@sandboxed
@with_curl
@pytest.mark.parametrize("answer", [True, False])
def test_a_blocked_host_is_asked_about_once_while_the_command_waits(work, answer):
    asked = []

    async def approver(approval):
        asked.append(approval.rule)
        return answer

    with web_server() as server:
        fetch = f"curl -sSf --noproxy '' http://localhost:{server.port}/"
        calls = play(tools_in(work), shell(f"{fetch}1"), shell(f"{fetch}2"), approver=approver).calls
    assert asked == [f"network(localhost:{server.port})"] and len(server.seen) == 2 * answer
    assert [c.state for c in calls] == ["ok" if answer else "error"] * 2


@sandboxed
@with_curl
def test_a_parked_run_waits_for_a_host_and_goes_on_once_it_is_approved(work):
    with web_server() as server:
        model = ScriptedModel([reply("", shell(f"curl -sSf --noproxy '' localhost:{server.port}")), "Done."])
        agent = Agent(model, tools=tools_in(work), approver=lambda _: Wait())

        async def main():
            async with agent:
                [pending] = (await agent.run("Go.", conversation="c")).pending
                assert pending.kind == "approval" and "localhost" in pending.preview and not server.seen
                return await agent.resume("c", answers={pending.id: True})

        result = asyncio.run(main())
    assert result.ok and result.messages[-2].content.startswith("hello\n")


@pytest.mark.parametrize(
    ("allowed", "host", "address", "passes"),
    [
        ("*.corp.test", "a.corp.test", "93.184.216.34", True),
        ("*.corp.test", "a.corp.test", "10.0.0.1", False),
        ("*.corp.test", "a.corp.test", "::ffff:127.0.0.1", False),
        ("a.corp.test", "a.corp.test", "10.0.0.1", True),
        ("a.corp.test", "a.corp.test", "169.254.169.254", False),
        ("a.corp.test", "a.corp.test", "fd00:ec2::254", False),
        ("169.254.169.254", "169.254.169.254", "169.254.169.254", True),
    ],
)
def test_a_private_address_passes_only_if_named(allowed, host, address, passes):
    """This only asks for the decision. Nothing is dialled."""
    hosts = HostFilter(Policy(allow=[f"network({allowed})"]))
    if passes:
        hosts.check_address(Origin(host, 443), address)
    else:
        with pytest.raises(Blocked, match="private"):
            hosts.check_address(Origin(host, 443), address)


@pytest.mark.parametrize(
    "host",
    [
        "",
        "*",
        "*.",
        "a.*",
        "*a.test",
        "https://a.test",
        "a.test/x",
        "a b",
        "a:0",
        "a:70000",
        "a:",
        "1.2.3",
        7,
    ],
)
def test_a_malformed_host_is_refused_at_the_start(work, host):
    with pytest.raises(SettingsError, match="--allow-host"):
        workspace_tools(work, allow_hosts=[host])


def test_with_the_sandbox_off_it_says_that_hosts_cannot_be_enforced(work):
    outcome = play(tools_in(work, sandbox="off", allow_hosts=["A.test.", "[::1]:80", "bücher.test"]))
    assert ["can't be enforced" in warning.text for warning in outcome.of_type("warning")] == [True]


def registry(pages, url):
    """One package, `tiny`, as a Python index and an npm registry serve it."""
    wheel, tarball = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("tiny.py", "print('tiny')")
        files.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        files.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        files.writestr("tiny-1.0.dist-info/RECORD", "")
    package = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=tarball, mode="w:gz") as files:
        for name, data in {"package.json": json.dumps(package), "index.js": "console.log('tiny')"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(data)
            files.addfile(entry, io.BytesIO(data.encode()))
    versions = {"1.0.0": {**package, "dist": {"tarball": f"{url}/tiny.tgz"}}}
    pages["/simple/tiny/"] = (
        "text/html",
        b'<a href="/tiny-1.0-py3-none-any.whl">tiny-1.0-py3-none-any.whl</a>',
    )
    pages["/tiny-1.0-py3-none-any.whl"] = "application/zip", wheel.getvalue()
    pages["/tiny"] = (
        "application/json",
        json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode(),
    )
    pages["/tiny.tgz"] = "application/gzip", tarball.getvalue()


UV = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
PIP = f"{sys._base_executable} -m pip install --isolated --disable-pip-version-check --retries 0"
INSTALLS = {
    "pip": f"{PIP} -q --trusted-host {{host}} -i {{url}}/simple -t lib tiny && {sys.executable} lib/tiny.py",
    "uv": f"{UV} run -q --no-config --offline -p {sys.executable} true && {UV} pip install -q --no-config "
    f"-p {sys.executable} --default-index {{url}}/simple --target lib tiny && {sys.executable} lib/tiny.py",
    "npm": "echo {{}} > package.json; npm i -s --no-audit --no-update-notifier --registry {url} tiny "
    "&& node -r tiny -e 0",
}


@sandboxed
@pytest.mark.slow
@pytest.mark.parametrize("manager", INSTALLS)
def test_a_package_manager_installs_from_an_allowed_host_and_from_no_other(work, manager):
    if not {"pip": True, "uv": UV, "npm": shutil.which("npm")}[manager]:
        pytest.skip(f"needs {manager}")
    with web_server(pages := {}) as server:
        hosts = [f"{name}.test:{server.port}" for name in ("other", "packages")]
        registry(pages, f"http://{hosts[1]}")
        commands = [INSTALLS[manager].format(host=host, url=f"http://{host}") for host in hosts]
        refused, installed = run(work, *commands, allow_hosts=["packages.test"])
    assert refused.state == "error" and f"--allow-host {hosts[0]}" in refused.content
    assert installed.state == "ok" and installed.content.endswith("tiny\n")
    assert {head["Host"] for _, head, _ in server.seen} == {hosts[1]}
