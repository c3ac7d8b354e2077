"""Writing a model in another format."""

from dataclasses import dataclass

from treadle import _core
from treadle._report import Name, OnNote, Report, print_note


@dataclass(frozen=True, slots=True)
class ConvertResult:
    """What was written. `weights` counts those in each format. The divergences are measured for a merged adapter."""

    bytes: int
    bits_per_weight: float
    weights: dict[str, int]
    kl_divergence: float | None = None  # from the model with its adapter
    base_kl_divergence: float | None = None  # the same for the model without it


def convert(
    model: Name,
    output: Name,
    *,
    quantize: str | None = None,
    calibration: Name | None = None,
    calibration_tokens: int | None = None,
    target_size: int | None = None,
    adapter: Name | None = None,
    adapter_only: bool = False,
    ollama: bool = False,
    replace: bool = False,
    threads: int | None = None,
    on_note: OnNote = print_note,
) -> ConvertResult:
    """Writes a model to a file or a Hugging Face folder, as `treadle convert` does with the flags of these names.

    `target_size` is in bytes. Ctrl-C leaves no half-written file.
    """
    given = {
        "model": model,
        "output": output,
        "quantize": quantize,
        "calibration": calibration,
        "calibration_tokens": calibration_tokens,
        "target_size": target_size,
        "adapter": adapter,
        "adapter_only": adapter_only,
        "ollama": ollama,
        "replace": replace,
        "threads": threads,
    }
    return ConvertResult(**_core.convert(given, Report(on_note)))
