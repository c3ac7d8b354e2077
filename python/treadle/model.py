"""Language models and encoders."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, Unpack, overload

from treadle import _core
from treadle._report import Name, OnNote, Report, print_note
from treadle.errors import InvalidArgumentError
from treadle.options import ChatOptions, GenerateOptions, ModelOptions
from treadle.results import Result, Stream
from treadle.tokenizer import Tokenizer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Prompt: TypeAlias = "str | Sequence[int] | NDArray[np.integer]"
Messages = str | Sequence[Mapping[str, Any]]
_Item = TypeVar("_Item")


def _listed(items: Iterable[_Item], what: str) -> list[_Item]:
    if isinstance(items, str | Mapping):
        raise TypeError(f"{what} must be a list, not a {type(items).__name__}.")
    return list(items)


def _as_function(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """A tool in OpenAI's form. Under another key, its parameters would be lost."""
    if not isinstance(tool, Mapping) or "function" in tool:
        return tool
    if unknown := [key for key in tool if key not in ("type", "name", "description", "parameters", "strict")]:
        raise InvalidArgumentError(f'A tool has "name", "description" and "parameters", but no {unknown[0]!r}.')
    return {"function": tool}


def _finish(answers: Iterable[Stream]) -> list[Result]:
    """A traceback may keep the answers alive, so they are closed, or later calls would go on computing them."""
    with ExitStack() as stack:
        started = [stack.enter_context(answer) for answer in answers]
        return [answer.result() for answer in started]


class Model:
    """A .gguf or .apr file, a Hugging Face folder or a hub name such as "owner/repo", loaded and ready.

    The options are those of `treadle.options.ModelOptions`. What the command would tell on standard error goes to
    `on_note`. Threads may share a model, and their requests are then batched together.
    """

    def __init__(self, name_or_path: Name, *, on_note: OnNote = print_note, **options: Unpack[ModelOptions]) -> None:
        self._engine = _core.Engine(dict(model=name_or_path, **options), Report(on_note))
        self._name = str(name_or_path)

    def __repr__(self) -> str:
        return f"<treadle.Model {self._name} on {self.device}>"

    @property
    def context(self) -> int:
        """The most tokens in one sequence."""
        return self._engine.context

    @property
    def device(self) -> str:
        """Where it computes. It begins with the backend's name."""
        return self._engine.device

    @property
    def tokenizer(self) -> Tokenizer:
        """Its tokenizer and chat template."""
        return Tokenizer._around(self._engine.tokenizer)

    @property
    def adapters(self) -> list[str]:
        """The names among which a request's `adapter` chooses: those of the folders."""
        return self._engine.adapters

    @property
    def labels(self) -> list[str]:
        """What the columns of `classify` stand for."""
        return self._engine.labels

    @overload
    def generate(
        self, prompt: Prompt, *, stream: Literal[False] = False, **options: Unpack[GenerateOptions]
    ) -> Result: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **options: Unpack[GenerateOptions]) -> Stream: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: bool, **options: Unpack[GenerateOptions]) -> Result | Stream: ...
    def generate(self, prompt: Prompt, *, stream: bool = False, **options: Unpack[GenerateOptions]) -> Result | Stream:
        """Continues a text, or a list of token ids, with no chat template. `stream=True` gives an iterator."""
        answer = self._start(dict(prompt=prompt, **options))
        return answer if stream else _finish([answer])[0]

    @overload
    def chat(self, messages: Messages, *, stream: Literal[False] = False, **options: Unpack[ChatOptions]) -> Result: ...
    @overload
    def chat(self, messages: Messages, *, stream: Literal[True], **options: Unpack[ChatOptions]) -> Stream: ...
    @overload
    def chat(self, messages: Messages, *, stream: bool, **options: Unpack[ChatOptions]) -> Result | Stream: ...
    def chat(self, messages: Messages, *, stream: bool = False, **options: Unpack[ChatOptions]) -> Result | Stream:
        """Replies to a question, or to messages as OpenAI's API has them. `stream=True` gives an iterator."""
        answer = self._start_chat(messages, options)
        return answer if stream else _finish([answer])[0]

    def generate_batch(self, prompts: Iterable[Prompt], **options: Unpack[GenerateOptions]) -> list[Result]:
        """`generate` for each prompt, computed together."""
        return _finish(self._start(dict(prompt=prompt, **options)) for prompt in _listed(prompts, "prompts"))

    def chat_batch(self, conversations: Iterable[Messages], **options: Unpack[ChatOptions]) -> list[Result]:
        """`chat` for each question or conversation, computed together."""
        return _finish(self._start_chat(messages, options) for messages in _listed(conversations, "conversations"))

    def embed(self, texts: str | Iterable[str], *, truncate: bool = False) -> NDArray[np.float32]:
        """A row for each text, or a vector for one. A text longer than the context is an error unless `truncate`."""
        rows = self._engine.embed([texts] if isinstance(texts, str) else _listed(texts, "texts"), truncate)
        return rows.reshape(-1) if isinstance(texts, str) else rows

    def classify(self, texts: Iterable[str], *, truncate: bool = False) -> NDArray[np.float32]:
        """For each text, a row with the logit of each of `labels`."""
        return self._engine.classify(_listed(texts, "texts"), truncate)

    def rerank(self, query: str, documents: Iterable[str], *, truncate: bool = False) -> list[float]:
        """A score for each document, in their order. Higher is more relevant."""
        return self._engine.rerank(query, _listed(documents, "documents"), truncate)

    def _start(self, request: dict[str, Any]) -> Stream:
        if describe := getattr(request.get("schema"), "model_json_schema", None):
            request["schema"] = describe()
        return Stream(self._engine.start(request))

    def _start_chat(self, messages: Messages, options: ChatOptions) -> Stream:
        turns = [{"role": "user", "content": messages}] if isinstance(messages, str) else _listed(messages, "messages")
        for place, turn in enumerate(turns):
            if isinstance(turn, Mapping) and turn.get("role") != "assistant" and "content" not in turn:
                raise InvalidArgumentError(f'messages[{place}] has no "content". Its keys are {list(turn)}.')
        tools = [_as_function(tool) for tool in _listed(options.get("tools") or (), "tools")]
        return self._start(dict(messages=turns, **options) | {"tools": tools})
