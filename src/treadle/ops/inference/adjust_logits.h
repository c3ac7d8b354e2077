#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// For each row of logits, a list of distinct tokens and what is known of them. An id that the logits do not have,
/// such as -1, pads a list.
struct LogitAdjustments {
  Tensor ids;            // i32 [rows, entries]
  Tensor biases;         // f32 [rows, entries]
  Tensor prompt_counts;  // i32 [rows, entries]: how often the token is in the prompt
  Tensor output_counts;  // i32 [rows, entries]: and in the output so far
  Tensor penalties;      // f32 [rows, 3]: repetition, frequency and presence
};

/// A copy of logits (f32 [rows, vocabulary]) in which each listed token, in this order,
///   gains its bias;
///   if it is in the prompt or the output, is divided by the repetition penalty, or multiplied where negative;
///   if it is in the output, loses its count there times the frequency penalty, plus the presence penalty.
/// Op "adjust_logits": inputs (logits, ids, biases, prompt_counts, output_counts, penalties).
Tensor adjust_logits(const Tensor& logits, const LogitAdjustments& adjustments);

}  // namespace treadle
