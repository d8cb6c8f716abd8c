"""Signing in to Azure, Bedrock and Vertex AI, with the credentials that each cloud's own tools set up.

Each function blocks, since it imports a large library and may read files of credentials.
"""

import os
import re
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from tenuto.models.http.sdk import SdkTransport
from tenuto.models.http.transport import Transport
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import remember
from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line


def azure(endpoint: str, key: str | None) -> Transport:
    """Azure's v1 API, which takes the deployment as the model and needs no version."""
    url = re.sub(r"/openai(?:/.*)?$", "", endpoint.partition("?")[0].rstrip("/")) + "/openai/v1"
    if key:
        return Transport(url, {"api-key": key})
    if token := _variable("AZURE_OPENAI_AD_TOKEN"):
        remember(token)
        return Transport(url, {"authorization": f"Bearer {token}"})
    try:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    except ImportError:
        raise SettingsError(
            f"Set AZURE_OPENAI_API_KEY, or sign in with Entra ID. {missing_extra('azure')}"
        ) from None
    get = get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")
    return Transport(url, token=_in_thread(get))


def bedrock(url: str, key: str | None) -> Transport:
    if not find_spec("boto3"):
        raise missing_extra("bedrock")
    import anthropic

    try:
        client = anthropic.AsyncAnthropicBedrock(api_key=key, base_url=url or None)
    except Exception as error:
        raise SettingsError(
            f"Can't sign in to Bedrock: {one_line(str(error))} Check AWS_REGION and AWS_PROFILE."
        ) from error
    return SdkTransport(anthropic, anthropic.AsyncAnthropic, client, ours=True)


def vertex(url: str, access_token: str | None, *, claude: bool) -> Transport:
    project = _variable("GOOGLE_CLOUD_PROJECT")
    region = _variable("GOOGLE_CLOUD_LOCATION") or "global"
    if claude:
        project = _variable("ANTHROPIC_VERTEX_PROJECT_ID") or project
        region = _variable("CLOUD_ML_REGION") or region
    if not re.fullmatch(r"[a-z0-9-]+", region):
        raise SettingsError(f"{region!r:.60} is not a region. Set GOOGLE_CLOUD_LOCATION like us-central1.")
    credentials, own_project = (None, None) if access_token else _google_credentials()
    if not (project := project or own_project or ""):
        raise SettingsError("Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT.")
    if claude:
        import anthropic

        client = anthropic.AsyncAnthropicVertex(
            region=region,
            project_id=project,
            access_token=access_token,
            credentials=credentials,
            base_url=url or None,
        )
        return SdkTransport(anthropic, anthropic.AsyncAnthropic, client, ours=True)
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    root = url.rstrip("/") or f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com"
    url = f"{root}/v1beta1/projects/{quote(project, safe=':')}/locations/{region}/publishers/google"
    if credentials is None:
        return Transport(url, {"authorization": f"Bearer {access_token}"})
    quota = credentials.quota_project_id
    headers = {"x-goog-user-project": quota} if quota else {}
    return Transport(url, headers, _in_thread(lambda: _google_token(credentials)))


def _google_credentials() -> tuple[Any, str | None]:
    import google.auth

    try:
        return google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
    except google.auth.exceptions.GoogleAuthError as error:
        raise SettingsError(
            f"Can't sign in to Vertex AI: {one_line(str(error))} "
            "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        ) from error


def _google_token(credentials: Any) -> str:
    if not credentials.valid:
        from google.auth.transport.requests import Request

        credentials.refresh(Request())
    return str(credentials.token)


def _in_thread(get_token: Callable[[], str]) -> Callable[[], Awaitable[str]]:
    async def token() -> str:
        value = await in_thread(get_token)
        remember(value)
        return value

    return token


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
