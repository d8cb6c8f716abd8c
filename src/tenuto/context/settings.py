"""When the history is made shorter."""

from dataclasses import dataclass

from tenuto.core.model import Model
from tenuto.util.errors import SettingsError


@dataclass(frozen=True, slots=True, kw_only=True)
class Compaction:
    """Thresholds are shares of the window, less the output cap."""

    mask: bool = True
    """Replace old results with pointers to their saved text, when that lowers the bill."""
    summarise_at: float | None = 0.8
    """Summarise older steps above this. `None` never does."""
    trim_at: float = 0.95
    """Drop the oldest steps above this."""
    model: str | Model | None = None
    """Writes the summaries, in place of the agent's own model."""

    def __post_init__(self) -> None:
        summarise_at = 1 if self.summarise_at is None else self.summarise_at
        for name, share in (("trim_at", self.trim_at), ("summarise_at", summarise_at)):
            if isinstance(share, bool) or not isinstance(share, int | float) or not 0 < share <= 1:
                raise SettingsError(f"{name} must be above 0 and at most 1, not {share!r}.")
