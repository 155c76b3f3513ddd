"""The interface of reversible text rewriting around a model."""

from typing import Protocol


class TextTransform[State](Protocol):
    """Rewrites a source before the model sees it, and undoes that in the translation."""

    def apply(self, text: str) -> tuple[str, State]:
        """Return the text for the model, and the state that `apply_reverse` needs for its translation."""

    def apply_reverse(self, translation: str, state: State) -> str:
        """Return the final form of `translation`, the model's output for the text that `apply` gave with `state`."""
