"""A model, and what this run knows of it."""

from dataclasses import dataclass

from tenuto.core.model import Model, ModelInfo
from tenuto.core.usage import Usage


@dataclass(slots=True)
class ModelRoute:
    model: Model
    info: ModelInfo
    window: int
    """Lowered if the provider reports an overflow."""

    @property
    def output(self) -> int:
        return max(min(self.info.max_output_tokens, self.window // 4), 1)

    @property
    def input_limit(self) -> int:
        return self.window - self.output

    def cost(self, usage: Usage) -> float | None:
        return self.info.prices.cost(usage) if self.info.prices else None
