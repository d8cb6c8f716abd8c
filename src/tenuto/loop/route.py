"""A model, and what a run has learnt of it."""

from dataclasses import dataclass

from tenuto.core.model import Model, ModelInfo


@dataclass(slots=True)
class Route:
    """A model, and what this run knows of it."""

    model: Model
    info: ModelInfo
    window: int
    """Lowered if the provider reports an overflow."""

    @property
    def output(self) -> int:
        return max(min(self.info.max_output_tokens, self.window // 4), 1)

    @property
    def room(self) -> int:
        return self.window - self.output
