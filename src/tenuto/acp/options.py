"""The menus that an editor shows for a session: the mode and the model."""

import os
from typing import Any

from acp import schema

from tenuto.models.providers import PROVIDERS
from tenuto.models.registry import key_variable
from tenuto.session.modes import MODES
from tenuto.session.session import Session


def state(session: Session) -> dict[str, Any]:
    """Both forms of the mode menu, since older editors know only `modes`."""
    modes = [schema.SessionMode(id=mode, name=mode.title(), description=text) for mode, text in MODES.items()]
    return {
        "modes": schema.SessionModeState(current_mode_id=session.mode, available_modes=modes),
        "config_options": config_options(session),
    }


def config_options(session: Session) -> list[Any]:
    option, settings = schema.SessionConfigSelectOption, session.settings
    keyed = (each for each in PROVIDERS.values() if each.default_model and key_variable(each, os.environ))
    defaults = [f"{provider.name}:{provider.default_model}" for provider in keyed]
    names = filter(None, [session.first_settings.model, settings.model, *settings.models, *defaults])
    modes = [option(value=mode, name=mode.title(), description=text) for mode, text in MODES.items()]
    models = [option(value=name, name=name) for name in dict.fromkeys(names)]
    return [_menu("mode", session.mode, modes), _menu("model", settings.model or "", models)]


def _menu(
    name: str, current: str, options: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        id=name, name=name.title(), category=name, current_value=current, options=options
    )
