"""Text to token ids and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from treadle import _core
from treadle._report import Name, OnNote, Report, print_note


class Tokenizer:
    """A model's tokenizer and chat template. It loads no weights, and any thread may use it."""

    def __init__(self, name_or_path: Name, *, on_note: OnNote = print_note) -> None:
        self._text = _core.TextConfig({"model": name_or_path}, Report(on_note))

    @classmethod
    def _around(cls, text: _core.TextConfig) -> Self:
        tokenizer = cls.__new__(cls)
        tokenizer._text = text
        return tokenizer

    def encode(self, text: str, *, add_special: bool = True) -> list[int]:
        """The ids of a text, with the BOS and EOS that the tokenizer declares unless `add_special` is false."""
        return self._text.encode(text, add_special)

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of some ids, without control tokens. Bytes that are not UTF-8 become U+FFFD."""
        return self._text.decode(list(tokens))

    def piece(self, token: int) -> bytes:
        """The bytes that a token stands for, which may be part of a character."""
        return self._text.piece(token)

    def render(
        self, messages: Sequence[Mapping[str, Any]], *, add_generation_prompt: bool = True, **variables: Any
    ) -> str:
        """The prompt that the chat template makes. `variables` are the template's others, such as `tools`."""
        return self._text.render({"messages": messages, "add_generation_prompt": add_generation_prompt, **variables})

    @property
    def bos(self) -> int | None:
        """The id that begins a text."""
        return self._text.bos

    @property
    def eos(self) -> int | None:
        """The id that ends a text."""
        return self._text.eos

    def __len__(self) -> int:
        return self._text.size
