"""What a model gives back."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from treadle import _core
from treadle.errors import InvalidDataError


@dataclass(frozen=True, slots=True)
class Logprobs:
    """One position under the model's own distribution. `top` has (token, logprob) pairs, the likeliest first."""

    token: int
    logprob: float
    top: list[tuple[int, float]]


@dataclass(frozen=True, slots=True)
class Piece:
    """One generated token, with what it adds to the text and to the reasoning. Both may be empty."""

    token: int
    text: str
    reasoning: str
    logprobs: Logprobs | None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call that the model asks for. `arguments` is None where the call was cut off."""

    id: str
    name: str
    arguments: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class Result:
    """A finished answer. `tokens` ends with the stop token, if one ended it."""

    text: str
    finish_reason: Literal["stop", "length", "tool_calls", "cancelled"]
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[int] = field(repr=False)
    prompt_tokens: list[int] = field(repr=False)
    logprobs: list[Logprobs] = field(repr=False)
    prompt_logprobs: list[Logprobs] = field(repr=False)  # from the second token on
    cached_tokens: int
    seed: int
    device: str
    prompt_tokens_per_s: float
    decode_tokens_per_s: float
    draft: dict[str, int]  # how many tokens were "proposed" and "accepted"

    def __str__(self) -> str:
        return self.text

    def json(self) -> Any:
        """The text as a value, for an answer under a schema."""
        advice = {"length": "It was cut off: raise max_tokens.", "cancelled": "It was cancelled."}.get(
            self.finish_reason
        )
        try:
            value = json.loads(self.text)
        except ValueError as error:
            raise InvalidDataError(f"The answer is not JSON: {error}. {advice or 'Pass a schema.'}") from None
        if advice and self.text[-1].isdigit():
            raise InvalidDataError(f"The answer, {value}, may lack digits. {advice}")
        return value

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message, to append to the conversation. A call that was cut off is left out."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
            if call.arguments is not None
        ]
        parts = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: part for key, part in parts.items() if part}


def _logprobs(position: dict[str, Any]) -> Logprobs:
    return Logprobs(position["token"], position["logprob"], [tuple(pair) for pair in position["top"]])


class Stream:
    """An answer as an iterator of pieces. It keeps its model alive, and dropping or closing it cancels the answer."""

    def __init__(self, answer: _core.Answer) -> None:
        self._answer = answer

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        piece = self._answer.next()
        if piece is None:
            raise StopIteration
        logprobs = piece["logprobs"]
        return Piece(piece["token"], piece["text"], piece["reasoning"], logprobs and _logprobs(logprobs))

    def result(self) -> Result:
        """Generates what is left, and returns the whole answer."""
        fields = self._answer.result()
        turn = len(fields["prompt_tokens"])  # which makes an id unique within a conversation
        fields["tool_calls"] = [
            ToolCall(f"call_{turn}_{index}", call["name"], json.loads(call["arguments"]) if call["complete"] else None)
            for index, call in enumerate(fields["tool_calls"])
        ]
        for key in ("logprobs", "prompt_logprobs"):
            fields[key] = [_logprobs(position) for position in fields[key]]
        return Result(**fields)

    def close(self) -> None:
        """Ends the answer where it is. Any thread may call it."""
        self._answer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()
