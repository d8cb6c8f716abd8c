"""The providers, and their quirks as data."""

from dataclasses import dataclass
from typing import Literal

Api = Literal["chat", "responses", "anthropic", "gemini", "ollama"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    name: str
    api: Api = "chat"
    base_url: str
    url_variable: str | None = None
    key_variables: tuple[str, ...]
    needs_key: bool = True
    default_model: str | None = None
    """Chosen when no model is named and this provider's key is set."""
    catalog: str | None = None
    """The provider's id in genai-prices."""
    max_output_tokens: int = 16_000
    first_event_timeout: float = 120.0
    gap_timeout: float = 60.0

    # Dialects of Chat Completions.
    nests_effort: bool = False
    """Takes `reasoning: {effort}` in place of `reasoning_effort`."""
    needs_reasoning_field: bool = False
    """Refuses a turn with calls that has no `reasoning_content`, even an empty one."""
    takes_cache_key: bool = False
    takes_cache_control: bool = False
    takes_stream_options: bool = True
    closes_without_tools: bool = False
    """`tool_choice: none` garbles the reply, so a text-only request leaves the tools out."""


_ALL = (
    Provider(
        name="anthropic",
        api="anthropic",
        base_url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY",),
        default_model="claude-sonnet-5-5",
        catalog="anthropic",
        max_output_tokens=32_000,
    ),
    Provider(
        name="openai",
        api="responses",
        base_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        default_model="gpt-6.1-sol",
        catalog="openai",
        gap_timeout=180.0,  # Nothing is streamed while the model reasons.
    ),
    Provider(
        name="openai-chat",
        base_url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        needs_key=False,
        catalog="openai",
    ),
    Provider(
        name="gemini",
        api="gemini",
        base_url="https://generativelanguage.googleapis.com",
        url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        default_model="gemini-3.5-flash",
        catalog="google",
        max_output_tokens=32_000,
        gap_timeout=180.0,  # A call arrives whole, however long it took to write.
    ),
    Provider(
        name="openrouter",
        base_url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        default_model="anthropic/claude-sonnet-5.5",
        catalog="openrouter",
        nests_effort=True,
        takes_cache_control=True,
    ),
    Provider(
        name="deepseek",
        base_url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        default_model="deepseek-v4-pro",
        catalog="deepseek",
        needs_reasoning_field=True,
    ),
    Provider(
        name="mistral",
        base_url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        default_model="mistral-medium-3-5",
        catalog="mistral",
        takes_cache_key=True,
        takes_stream_options=False,
        closes_without_tools=True,
    ),
    Provider(
        name="groq",
        base_url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        default_model="openai/gpt-oss-120b",
        catalog="groq",
    ),
    Provider(
        name="xai",
        base_url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        default_model="grok-4.3",
        catalog="x-ai",
    ),
    # A server on the user's own hardware can take minutes to load a model or read a long prompt.
    Provider(
        name="ollama",
        api="ollama",
        base_url="http://127.0.0.1:11434",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        first_event_timeout=600.0,
        gap_timeout=300.0,
    ),
    Provider(
        name="vllm",
        base_url="http://127.0.0.1:8000/v1",
        key_variables=("VLLM_API_KEY",),
        needs_key=False,
        first_event_timeout=600.0,
    ),
    Provider(
        name="llamacpp",
        base_url="http://127.0.0.1:8080/v1",
        key_variables=("LLAMA_API_KEY",),
        needs_key=False,
        first_event_timeout=600.0,
    ),
)
PROVIDERS = {provider.name: provider for provider in _ALL}
"""In the order in which a default is chosen."""
