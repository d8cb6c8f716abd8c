"""The one place where settings become plugins: project instructions, skills, MCP, hooks and tracing."""

from tenuto.cli.settings import Settings
from tenuto.core.tool import Plugin


def configured_plugins(settings: Settings) -> list[Plugin]:
    return []


def read_schema(settings: Settings) -> object:
    """What `Agent(output_type=...)` takes for `--schema FILE`."""
    import json

    from tenuto.core.errors import SettingsError
    from tenuto.textfile import read_text

    if settings.schema is None:
        return None
    try:
        return json.loads(read_text(settings.schema))
    except json.JSONDecodeError as error:
        raise SettingsError(
            f"{settings.schema}, line {error.lineno}: not valid JSON: {error.msg}."
        ) from error
