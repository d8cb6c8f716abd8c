"""What Chat Completions and Responses share: the list of models, the cache and the answer's format."""

import hashlib
import re
from typing import Any, Final

from tenuto.core.model import Request
from tenuto.core.usage import Prices
from tenuto.models.base.adapter import Adapter
from tenuto.models.base.reply_builder import Json, amount, count
from tenuto.models.base.schema import closed_schema
from tenuto.models.catalog import Metadata

# From GPT-5.6, the cache is read only at a breakpoint, and the implicit one would sit on our notice.
NEEDS_BREAKPOINTS = re.compile(r"(?:openai/)?gpt-(?:5\.(?:[6-9]|\d\d)|[6-9])")
BREAKPOINT: Final = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# As llama.cpp, vLLM, OpenRouter, Groq and Mistral name it.
_WINDOW_FIELDS = (
    ("meta", "n_ctx"),
    ("max_model_len",),
    ("context_length",),
    ("context_window",),
    ("max_context_length",),
)


class OpenAIFamily(Adapter):
    async def server_metadata(self) -> Metadata:
        listed = (await self.fetch("/models")).get("data") or []
        # A server with one model answers to any name.
        entry: Json = next((one for one in listed if one["id"] == self.model or len(listed) == 1), {})
        window = next(filter(None, (count(entry, *path) for path in _WINDOW_FIELDS)), None)
        cap = count(entry, "max_completion_tokens") or count(entry, "top_provider", "max_completion_tokens")
        if not window and entry.get("owned_by") == "llamacpp":
            props = await self.fetch(self.url.rstrip("/").removesuffix("/v1") + "/props")
            window = count(props, "default_generation_settings", "n_ctx")
        return Metadata(window or None, cap or None, _listed_prices(entry.get("pricing")))


def cache_key(request: Request) -> str:
    """A conversation's name is the user's own business, and can be longer than the API allows."""
    return hashlib.sha256(request.conversation.encode(errors="replace")).hexdigest()[:32]


def output_format(request: Request) -> Json | None:
    """Only a strict schema binds the model. The prompt already shows it any other."""
    schema = closed_schema(request.output_schema, all_required=True) if request.output_schema else None
    return {"name": "answer", "schema": schema, "strict": True} if schema else None


def _listed_prices(pricing: Any) -> Prices | None:
    """OpenRouter's form: dollars a token, as text."""
    if not isinstance(pricing, dict):
        return None
    given, made, read, written = (
        amount(float(pricing.get(name) or -1) * 1e6)
        for name in ("prompt", "completion", "input_cache_read", "input_cache_write")
    )
    return None if given is None or made is None else Prices(given, made, read, written)
