"""Writes src/treadle/quant/codebook_points.h from the `gguf` package, which defines the IQ formats.

codebooks.h describes an entry. This needs gguf and numpy.
"""

from pathlib import Path

import numpy as np
from gguf import quants  # type: ignore[import-not-found]

TARGET = Path(__file__).parents[1] / "src/treadle/quant/codebook_points.h"
BOOKS = {
    "iq1": "IQ1_S",
    "iq2_xxs": "IQ2_XXS",
    "iq2_xs": "IQ2_XS",
    "iq2_s": "IQ2_S",
    "iq3_xxs": "IQ3_XXS",
    "iq3_s": "IQ3_S",
}
HEAD = """\
// Written by scripts/codebooks.py. The points are those of the `gguf` Python package (MIT License, Copyright (c) 2023
// Georgi Gerganov), which has them from llama.cpp.
#pragma once

#include "treadle/quant/codebooks.h"

namespace treadle::quant {

// clang-format off
"""
TAIL = """\
// clang-format on

}  // namespace treadle::quant
"""


def entries(name: str) -> list[int]:
    kind = getattr(quants, name)
    kind.init_grid()
    ranks = np.searchsorted(kind.grid_map, kind.grid.reshape(kind.grid_shape))
    places = np.array([0, 8, 4, 12, 2, 10, 6, 14])[: ranks.shape[1]]
    return [int(entry) for entry in (ranks << places).sum(axis=1)]


def definition(book: str, values: list[int]) -> str:
    lines = (",".join(f"0x{value:04x}" for value in values[at : at + 16]) for at in range(0, len(values), 16))
    return (
        f"inline constexpr Codebook<{len(values)}> {book}_points = {{{{\n"
        + "".join(f"  {line},\n" for line in lines)
        + "}};\n"
    )


if __name__ == "__main__":
    TARGET.write_text(HEAD + "\n".join(definition(book, entries(name)) for book, name in BOOKS.items()) + TAIL)
