"""An MCP server behind OAuth, on loopback. It checks PKCE and rotates refresh tokens, as real ones do."""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit


class OAuthServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.access = self.refresh = self.challenge = None
        self.grants, self.visits = [], 0
        self.registers = self.consents = True
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=None, **headers):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "content_type": "application/json",
            "content_length": len(data),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            return self.send(200, {"resource": site.url, "authorization_servers": [site.origin]})
        if url.path == "/.well-known/oauth-authorization-server":
            names = ["authorization", "token", *["registration"] * site.registers]
            about = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            endpoints = {f"{name}_endpoint": f"{site.origin}/{name}" for name in names}
            return self.send(200, {"issuer": site.origin, **endpoints, **about})
        if url.path != "/authorization":
            return self.send(405)
        query = dict(parse_qsl(url.query))
        site.challenge, site.visits = query["code_challenge"], site.visits + 1
        answer = {"code": "granted"} if site.consents else {"error": "access_denied"}
        return self.send(
            302, location=f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}"
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        if self.path == "/registration":
            return self.send(201, json.loads(body) | {"client_id": "client"})
        return self.token(dict(parse_qsl(body))) if self.path == "/token" else self.mcp(body)

    def token(self, form):
        site = self.server
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
        if proof.decode().rstrip("=") != site.challenge and form.get("refresh_token", "") != site.refresh:
            return self.send(400, {"error": "invalid_grant"})
        site.grants.append(form["grant_type"])
        site.access, site.refresh = secrets.token_hex(16), secrets.token_hex(16)
        tokens = {"access_token": site.access, "refresh_token": site.refresh}
        return self.send(200, tokens | {"token_type": "Bearer", "expires_in": 3600})

    def mcp(self, body):
        site = self.server
        if not site.access or self.headers.get("authorization") != f"Bearer {site.access}":
            where = f"{site.origin}/.well-known/oauth-protected-resource/mcp"
            return self.send(401, www_authenticate=f'Bearer resource_metadata="{where}"')
        if "id" not in (message := json.loads(body)):
            return self.send(202)
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "guarded", "version": "1"}}
        results = {
            "initialize": {"protocolVersion": "2025-06-18", **about},
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": f"Ann, with {site.access}"}]},
        }
        return self.send(200, {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})
