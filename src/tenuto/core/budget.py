"""What a run may spend."""

from dataclasses import dataclass, fields

from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_positive


@dataclass(frozen=True, slots=True)
class Budget:
    """The limits of one run, sub-agents included. `None` switches a limit off."""

    iterations: int | None = 100
    """Replies from the model. Retries, summaries and the closing answer don't count."""
    cost_usd: float | None = None
    """Priced spend, in US dollars."""
    tokens: int | None = None
    """Input and output tokens, over all requests."""
    duration: float | None = None
    """Seconds until the answer. Work stops at 85% of it."""
    timeout: float | None = None
    """Seconds until a run that hangs is failed. Waiting for a person extends it."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None:
                require_positive(f"The budget's {field.name}", value)
            if value is not None and field.name in ("iterations", "tokens"):
                if value != int(value):
                    raise SettingsError(f"The budget's {field.name} must be a whole number, not {value!r}.")
                object.__setattr__(self, field.name, int(value))
