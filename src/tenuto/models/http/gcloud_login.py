"""Tokens from the file that `gcloud auth application-default login` writes.

google-auth reads it too, but takes as long to import as Tenuto takes to start, and then runs gcloud.
It gets every other kind of credentials.
"""

import asyncio
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

import msgspec

from tenuto.core.errors import ModelError
from tenuto.models.http.receiving import read_document, unreachable
from tenuto.models.http.transport import Transport
from tenuto.util.secrets import remember, without_password
from tenuto.util.tasks import PerLoop, in_thread
from tenuto.util.text import one_line

TOKEN_URL = "https://oauth2.googleapis.com/token"
SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_MARGIN = 240
"""Seconds before its end at which a token is renewed."""


class _File(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["authorized_user"]
    client_id: str
    client_secret: str
    refresh_token: str
    quota_project_id: str | None = None
    account: str = ""
    universe_domain: Literal["googleapis.com"] = "googleapis.com"
    token: str = ""
    expiry: datetime | None = None


class Login:
    def __init__(self, file: _File) -> None:
        self.quota_project_id = os.environ.get("GOOGLE_CLOUD_QUOTA_PROJECT") or file.quota_project_id
        self._file, self._token, self._renewing = file, file.token, PerLoop(asyncio.Lock)
        self._ends = file.expiry.replace(tzinfo=UTC).timestamp() if file.token and file.expiry else 0.0
        for secret in (file.token, file.refresh_token, file.client_secret):
            remember(secret)

    async def token(self) -> str:
        async with self._renewing.get():
            if time.time() > self._ends - _MARGIN:
                await self._renew()
        return self._token

    async def _renew(self) -> None:
        form = {name: getattr(self._file, name) for name in ("client_id", "client_secret", "refresh_token")}
        body = urlencode({"grant_type": "refresh_token", **form}).encode()
        transport = await in_thread(Transport, TOKEN_URL)
        try:
            response = await transport.send(
                TOKEN_URL, [body], {"content-type": "application/x-www-form-urlencoded"}
            )
            answer = await read_document(response)
        except Exception as error:
            raise unreachable("Vertex AI", TOKEN_URL, error) from error
        finally:
            await transport.aclose()
        if not (isinstance(answer, dict) and answer.get("access_token")):
            said = f"Can't sign in to Vertex AI: {one_line(without_password(str(answer)))}"
            if response.status_code in (400, 401, 403):
                raise ModelError(f"{said}. {SIGN_IN}", "settings")
            raise ModelError(f"{said} (HTTP {response.status_code}).")
        self._token, self._ends = answer["access_token"], time.time() + float(answer.get("expires_in", 0))
        remember(self._token)


def find_login() -> Login | None:
    """Blocking. `None` if the default credentials are anything else."""
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    path = (
        os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or f"{folder}/application_default_credentials.json"
    )
    try:
        return Login(msgspec.json.decode(Path(path).read_bytes(), type=_File))
    except (OSError, ValueError):
        return None
