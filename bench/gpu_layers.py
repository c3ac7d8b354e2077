"""Whether a model that is split between the GPU and the CPU gives the answers of the CPU alone, for gpu_check.py.

Each layer gets the same input on both sides, and what it adds to a token is compared. Rounding may still tip a close
choice between two experts, so a layer is judged by its median token, and its worst has a looser bound.
"""

from pathlib import Path
from typing import Any

import numpy as np
from programs import json_of

GPU_BYTES = 8 << 30
ROUNDING = 0.04  # as in the tests of quantized models, where each device rounds activations to 8 bits in its own way
SWAPPED_EXPERTS = 0.5  # exchanging the last of eight experts changes their sum by about 0.3, and two by 0.43


def judge(phase: str, result: dict[str, Any]) -> bool:
    """An error that is not finite arrives as null, and fails."""
    errors = np.array(result["layers"], dtype=float)
    head, unwatched, unguided = np.array([result[key] for key in ("head", "unwatched", "unguided")], dtype=float)
    medians = np.median(errors, axis=1)
    passed = bool(np.max([*medians, head, unwatched]) <= ROUNDING and errors.max() <= SWAPPED_EXPERTS)
    print(
        f"{phase}: the layers' medians are {medians.min():.4f} to {medians.max():.4f} (layer {medians.argmax()}); "
        f"{(errors > ROUNDING).mean():.1%} of {errors.size} are above {ROUNDING}, the worst {errors.max():.3f}\n"
        f"  the last logits differ by {head:.4f} from the same input, by {unwatched:.4f} between a watched run and a "
        f"plain one, and by {unguided:.3f} through all layers{'' if passed else '. FAILED'}"
    )
    return passed


def compare_split(build: Path, model: Path) -> bool:
    result = json_of(build / "bench" / "compare_layers", model, "auto", GPU_BYTES)
    splits = [note for note in result["notes"] if note.startswith("Splitting")]
    print(*splits or ["The model was not split. FAILED"])
    verdicts = [judge(phase, result[phase]) for phase in ("prompt", "decode")]
    return bool(splits) and all(verdicts)
