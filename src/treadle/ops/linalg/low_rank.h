#pragma once

#include <span>

#include "treadle/core/op.h"

namespace treadle {

/// A LoRA: what it adds to a linear layer's weight is scale * up down.
struct LowRank {
  Tensor down;  // [rank, in]
  Tensor up;    // [out, rank]; both are undefined where an adapter leaves the layer alone
  float scale = 1;
};

/// y + linear(linear(x, down) * scale, up), for x [tokens, in] and y [tokens, out].
Tensor add_low_rank(const Tensor& y, const Tensor& x, const LowRank& term);

/// The same, with the term that `choices` (i32 [tokens]) names for each row. Any other number leaves the row as it is.
Tensor add_low_rank(const Tensor& y, const Tensor& x, std::span<const LowRank> terms, const Tensor& choices);

/// The terms of a node of the op "low_rank", whose first inputs are y, x and the choices.
std::vector<LowRank> low_rank_terms(const Node& node);

}  // namespace treadle
