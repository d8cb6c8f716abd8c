"""OAuth logins, through the SDK. Only `tenuto mcp login` opens a browser. A run just refreshes tokens."""

from pathlib import Path
from typing import TYPE_CHECKING

from tenuto import home
from tenuto.plugins.mcp.server import McpServer
from tenuto.util.errors import SettingsError, TenutoError
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth


def logins_folder() -> Path:
    """It is in Tenuto's home, which the sandbox and the file tools hide."""
    return home.config_dir() / "mcp-logins"


def can_log_in(server: McpServer) -> bool:
    return bool(server.url) and "authorization" not in map(str.lower, server.headers)


def stored_login(server: McpServer) -> "UserAuth | None":
    return _auth(server) if can_log_in(server) and logins_folder().exists() else None


async def log_in(server: McpServer) -> None:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

    if not can_log_in(server):
        why = "has an Authorization header, which is used instead" if server.url else "is a local program"
        raise SettingsError(f"The MCP server '{server.name}' needs no login: it {why}.")
    try:
        await authorize_in_browser(_auth(server))
    except PreRegistrationRequiredError:
        raise TenutoError(
            f"The MCP server '{server.name}' doesn't let new clients register. Make a token on its site, and "
            'send it as a header: headers = { Authorization = "Bearer ${NAME_OF_A_VARIABLE}" }'
        ) from None
    except OAuthError as error:
        cause = one_line(without_password(str(error).replace(server.url or "", "its url")), 400).rstrip(".")
        raise TenutoError(
            f"The login to '{server.name}' failed: {cause}. Check its url, and try again."
        ) from None


def _auth(server: McpServer) -> "UserAuth":
    from mcp.client.oauth import FileOAuthStore, OAuthApp

    assert server.url
    store = FileOAuthStore(logins_folder(), encryption_key=None)
    return OAuthApp("Tenuto", store=store).auth(server.url, user_id="local")
