"""Fine-tuning and pretraining."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Unpack

from treadle import _core
from treadle._report import Name, OnNote, Report, print_note
from treadle.options import LoadOptions

_NOTE_EVERY_S = 5


class TrainOptions(LoadOptions, total=False):
    """The flags of `treadle train`. None is the default everywhere."""

    lora: int | None  # the rank; without it, every weight trains
    steps: int | None
    epochs: int | None
    seed: int | None
    save_every: int | None
    resume: bool | None
    overlong: Literal["drop", "truncate"] | None
    held_out: float | None
    eval_every: int | None
    raw: bool | None
    tokenizer: Name | None
    token_cache: Name | None
    batch_tokens: int | None
    pass_tokens: int | None
    recompute: bool | None
    precision: Literal["bf16", "f32"] | None
    optimizer: Literal["adamw", "sgd", "adagrad", "lamb", "muon"] | None
    learning_rate: float | None
    schedule: Literal["cosine", "linear", "stable-decay", "constant"] | None
    warmup: int | None
    weight_decay: float | None
    clip: float | None
    balance_weight: float | None


@dataclass(frozen=True, slots=True)
class TrainStep:
    """One update, counted from 1 to `steps`. The loss is that of its batch, in nats for each learned token."""

    step: int
    steps: int
    loss: float
    learning_rate: float
    gradient_norm: float
    tokens: int


@dataclass(frozen=True, slots=True)
class TrainResult:
    """A finished run. `losses` has one for each step, and `held_out_losses` maps steps to losses."""

    output: str
    losses: list[float] = field(repr=False)
    held_out_losses: dict[int, float]
    tokens: int
    tokens_per_s: float
    peak_memory_bytes: int
    peak_host_memory_bytes: int
    device: str
    ranks: int


def train(
    model: Name,
    data: Name,
    output: Name,
    *,
    on_step: Callable[[TrainStep], object] | None = None,
    on_note: OnNote = print_note,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Trains a model, or a config.json from random weights, on plain text or JSON Lines, as `treadle train` does.

    The adapter or the model goes to the folder `output`. Ctrl-C, or an exception from `on_step`, first saves a
    checkpoint, from which `resume=True` goes on. Without `on_step`, the loss is a note every five seconds.
    """
    if on_step is not None and not callable(on_step):
        raise TypeError("on_step must be a function or None.")
    report, noted = Report(on_note), time.monotonic()

    def note_step(step: TrainStep) -> None:
        nonlocal noted
        if time.monotonic() - noted >= _NOTE_EVERY_S or step.step == step.steps:
            noted = time.monotonic()
            report.note(f"step {step.step:,} of {step.steps:,}: loss {step.loss:.4f}")

    given = dict(model=model, data=data, output=output, **options)
    fields = _core.train(given, report, lambda *values: (on_step or note_step)(TrainStep(*values)))
    fields["held_out_losses"] = {each["step"]: each["loss"] for each in fields["held_out_losses"]}
    return TrainResult(**fields)
