import gzip
import shutil
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenuto import workspace_tools
from tenuto.permissions.addresses import is_plainly_private, is_public
from tenuto.testing import call
from tests.support.documents import PNG, pdf
from tests.support.tool_calls import caller, play


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.pages, self.hits, self.closing = {}, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rule = f"web_fetch(127.0.0.1:{self.server_port})"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits.append(self.headers["Host"])
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body) if body is not None else self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    made = [Site(), Site()]
    yield made
    for site in made:
        site.closing.set()
        site.shutdown()
        site.server_close()


@pytest.fixture
def fetch(tmp_path, sites):
    def serve_and_fetch(body, status=200, **headers):
        sites[0].pages["/a/"] = (status, {k.replace("_", "-"): v for k, v in headers.items()}, body)
        return caller(tmp_path, allow=[sites[0].rule])("web_fetch", url=f"{sites[0].url}/a/")

    return serve_and_fetch


def test_a_page_becomes_markdown_with_whole_links(fetch, sites):
    page = "<title>Menu</title><script>x()</script><h1>Café</h1><ul><li><a href='b'>next_one</a></ul>"
    result = fetch(
        gzip.compress(page.encode("cp1252")),
        content_type="text/html; charset=cp1252",
        content_encoding="gzip",
    )
    assert result.content == f"Menu\n\n# Café\n\n- [next_one]({sites[0].url}/a/b)"


def test_a_page_may_leave_out_the_end_tags_that_html_lets_it(fetch):
    table = "<table><thead><tr><th>a<th>b<tbody><tr><td>1<td>2<tr><td>3<td>4</table>"
    page = f"{table}<ul><li>one<ul><li>inner</ul><li>two</ul>" + "<p>Some <b>text</b>." * 2000
    assert fetch(page.encode(), content_type="text/html").content.startswith(
        "| a | b |\n| --- | --- |\n| 1 | 2 |\n| 3 | 4 |\n\n- one\n  - inner\n- two\n\nSome **text**.\n\n"
    )


def test_text_pdfs_and_images_come_through(fetch):
    assert (
        fetch('{"é": "<b>"}'.encode(), content_type="application/json; charset=x").content == '{"é": "<b>"}'
    )
    assert fetch(pdf("Hello")).content == "[Page 1]\nHello\n"
    assert fetch(PNG).images[0].data == PNG


def test_a_failure_says_what_it_was(fetch, monkeypatch):
    assert fetch(b"gone", 404).content.startswith("HTTP 404")
    assert "not text" in fetch(bytes(range(20)) * 9, content_type="application/zip").content
    assert "redirects" in fetch(b"", 302, location="/a/").content
    assert "not an http" in fetch(b"", 302, location="file:///tmp/a").content
    assert "larger than 10 MB" in fetch(b"x" * 11_000_000).content
    assert "larger than 10 MB" in fetch(gzip.compress(bytes(11_000_000), 1), content_encoding="gzip").content
    monkeypatch.setattr("tenuto.tools.builtin.web.web_fetch.FETCH_SECONDS", 0.2)
    assert fetch(None).state == "timed_out"


@pytest.mark.parametrize("allow", [[], ["web_fetch"], ["web_fetch(*)"]])
def test_a_private_address_needs_a_rule_that_names_it(tmp_path, sites, allow):
    result = caller(tmp_path, permissions="all", allow=allow)("web_fetch", url=sites[0].url)
    assert result.state == "declined" and sites[0].rule in result.content
    assert not sites[0].hits


def test_a_redirect_is_judged_like_a_new_call(tmp_path, sites):
    first, second = sites
    first.pages["/"], second.pages["/"] = (302, {"Location": second.url}, b""), (200, {}, b"inner")

    async def yes(approval):
        return True

    tools = workspace_tools(tmp_path, permissions="all")
    [result] = play(tools, call("web_fetch", url=first.url), approver=yes).calls
    assert "private address" in result.content and first.hits and not second.hits
    denying = caller(tmp_path, allow=["web_fetch(127.0.0.1)"], deny=[second.rule])
    assert "--deny" in denying("web_fetch", url=first.url).content and not second.hits
    assert caller(tmp_path, allow=[first.rule, second.rule])("web_fetch", url=first.url).content == "inner"


def test_a_name_is_looked_up_once_and_judged_by_its_address(tmp_path, sites, monkeypatch):
    site, asked = sites[0], []

    def look_up(host, port, *_, **__):
        asked.append(host)
        return [(2, 1, 6, "", ("127.0.0.1", site.server_port))]

    monkeypatch.setattr("socket.getaddrinfo", look_up)
    site.pages["/"], url = (200, {}, b"inner"), f"http://wiki.test:{site.server_port}/"
    assert "private address" in caller(tmp_path, permissions="all")("web_fetch", url=url).content
    assert caller(tmp_path, allow=["web_fetch(wiki.test)"])("web_fetch", url=url).content == "inner"
    assert site.hits == [f"wiki.test:{site.server_port}"] and asked.count("wiki.test") == 2


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_is_checked_against_the_name_and_not_the_address(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    named = "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run(f"{make} {named}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    monkeypatch.setattr(
        "tenuto.tools.builtin.web.download._tls", lambda: ssl.create_default_context(cafile=tmp_path / "cert")
    )
    with Site(tls) as site:
        site.pages["/"] = (200, {}, b"secure")
        monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: [(2, 1, 6, "", site.server_address)])
        use = caller(tmp_path, allow=["web_fetch(localhost)", site.rule])
        named, numbered = (
            use("web_fetch", url=f"https://{host}:{site.server_port}/") for host in ("localhost", "127.0.0.1")
        )
        site.shutdown()
    assert named.content == "secure" and "certificate" in numbered.content


def test_addresses_are_classified_without_connecting():
    private = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1"
    private += " fe80::1%eth0 fd00::1 fec0::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ff0e::1"
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800::1", "::ffff:93.184.216.34"]))
    assert all(
        map(is_plainly_private, ["localhost", "a.localhost", "127.1", "0x7f000001", "2130706433", "::1"])
    )
    assert not is_plainly_private("example.org")
