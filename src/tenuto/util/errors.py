"""The errors that any layer may raise. Each message names the cause and, where there is one, the cure."""


class TenutoError(Exception):
    """The base of every error whose message is fit to show to a user."""


class SettingsError(TenutoError, ValueError):
    """Wrong usage or settings. Trying again can't help."""


def missing_extra(extra: str) -> SettingsError:
    return SettingsError(
        f"This needs the extra '{extra}'. In a clone of Tenuto, run: pip install '.[{extra}]'"
    )
