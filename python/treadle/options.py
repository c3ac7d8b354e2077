"""The keyword arguments of models, as types. Each is the command's flag, or the server's field, of that name."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from treadle._report import Name


class HasSchema(Protocol):
    """A class that describes itself, as Pydantic's models do."""

    def model_json_schema(self) -> dict[str, Any]:
        """Its JSON Schema."""


class LoadOptions(TypedDict, total=False):
    """How a model loads. None is the default everywhere."""

    device: str | None  # auto, cpu, cuda, cuda:N or webgpu
    threads: int | None
    context: int | None  # the most tokens in one sequence
    quantize: str | None  # q8_0, q4_k_m, ...
    kv_type: str | None
    gpu_memory: int | None  # bytes
    adapter: Name | Sequence[Name] | None  # LoRA folders in PEFT's layout
    deterministic: bool | None  # the same logits however tokens are batched, on the CPU or CUDA


class ModelOptions(LoadOptions, total=False):
    """How a model loads, and how its engine runs."""

    draft: Name | None  # "lookup", "none" or a smaller model
    max_sequences: int | None  # that run at once; the others wait


class GenerateOptions(TypedDict, total=False):
    """How one answer is made. Sampling that is left out comes from the checkpoint."""

    max_tokens: int | None
    temperature: float | None  # 0 is greedy
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool | None
    schema: Mapping[str, Any] | HasSchema | None  # a JSON Schema that the answer satisfies
    adapter: str | None  # one of Model.adapters, or "" for none; the default is the first
    logprobs: int | None  # how many of the likeliest tokens to report beside each chosen one
    prompt_logprobs: int | None
    priority: int | None
    cache_prompt: bool | None


class ChatOptions(GenerateOptions, total=False):
    """How a reply is made. Tools are as in OpenAI's API, or just {"name", "description", "parameters"}."""

    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None
    thinking_token_budget: int | None
    chat_template_kwargs: Mapping[str, Any] | None
    continue_final_message: bool | None
