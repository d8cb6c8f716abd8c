"""Helping the user to choose a model. Nothing is probed: keys are only looked for in the environment."""

import importlib.util
import os

from tenuto.config import values
from tenuto.config.user import save_model
from tenuto.models.providers import PROVIDERS
from tenuto.models.registry import key_variable
from tenuto.terminal.chat import Chat
from tenuto.terminal.input.question import Choice
from tenuto.util.errors import SettingsError

_OLLAMA = Choice("Ollama", detail="a model that it serves on this machine")
_SERVER = Choice("Another server", detail="any that speaks Chat Completions")
_OTHER = Choice("Another model", detail="by its name")


async def settle_model(chat: Chat) -> bool:
    """Use the named model, else that of a key that is set, else ask. False if there is still none."""
    if chat.session.settings.model:
        await chat.session.switch_model(chat.session.settings.model)
        return True
    for provider in PROVIDERS.values():
        if provider.default_model and (variable := key_variable(provider, os.environ)):
            await chat.session.switch_model(name := f"{provider.name}:{provider.default_model}")
            chat.view.note(f"Using {name}, since {variable} is set. /model changes that.")
            return True
    return await choose_model(chat, "No model is set yet. Choose one:")


async def choose_model(chat: Chat, title: str) -> bool:
    """The first model ever chosen is saved. A later choice lasts until the app ends."""
    view, first, choices = chat.view, chat.session.settings.model is None, _choices()
    while (index := await view.pick(title, choices, unprompted=first)) is not None:
        try:
            name, url = await _details(chat, choices[index])
            if not name:
                continue
            await chat.session.switch_model(name, url)
        except SettingsError as error:
            view.error(str(error))
            continue
        if url:
            view.note(f"Using {name}. To start with it: tenuto --model {name} --base-url {url}")
        else:
            view.note(f"Using {name}." + (f" It is saved in {save_model(name)}." if first else ""))
        return True
    return False


def _choices() -> list[Choice]:
    ready, lacking = [], []
    for provider in PROVIDERS.values():
        name = f"{provider.name}:{provider.default_model}"
        if provider.default_model and (variable := key_variable(provider, os.environ)):
            ready.append(Choice(name, detail=f"{variable} is set"))
        elif provider.default_model:
            lacking.append(Choice(name, detail=f"needs {provider.key_variables[0]}"))
    if importlib.util.find_spec("xllamacpp"):
        ready.append(Choice("local", detail="small, runs here with no key, downloads on first use"))
    else:
        lacking.append(Choice("local", detail="needs the extra 'local'"))
    return [*ready, _OLLAMA, _SERVER, _OTHER, *lacking]


async def _details(chat: Chat, choice: Choice) -> tuple[str, str | None]:
    read = chat.view.read
    if choice is _OTHER:
        return await read("Its name, as PROVIDER:NAME"), None
    if choice is _OLLAMA:
        name = await read("The model's name, as `ollama list` shows it")
        return name and f"ollama:{name}", None
    if choice is not _SERVER:
        return choice.label, None
    if not (typed := await read("The server's address, such as http://127.0.0.1:8000/v1")):
        return "", None
    try:
        url = values.url(typed)
    except ValueError as error:
        raise SettingsError(values.refusal("The address", error, typed)) from None
    name = await read("The model's name on that server")
    return name and f"openai-chat:{name}", url
