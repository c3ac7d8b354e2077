#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// Each is [rows], and f32 but for top_k, which is i32.
struct SamplingControls {
  Tensor temperature;  // 0 is greedy
  Tensor top_k;        // 0 keeps all
  Tensor top_p;
  Tensor min_p;
  Tensor draws;  // uniform, from 0 up to but without 1
};

/// What `sample` gives for a row that holds a NaN or an infinity.
inline constexpr int32_t non_finite_row = -1;

/// One token (i32 [rows]) from each row of logits (f32 [rows, vocabulary]). Tokens rank by logit, the lower id first
/// among equals, and greedy takes the first. Otherwise a token weighs exp((logit - greatest) / temperature), and
///   top-k keeps those whose logit is at least that of the k-th;
///   top-p keeps the first, and those before which less than top_p of the remaining weight ranks;
///   min-p keeps those that weigh at least min_p.
/// The result is the lowest id at which the running sum of kept weights, in id order, exceeds the draw times their
/// total. Op "sample": inputs (logits, temperature, top_k, top_p, min_p, draws).
Tensor sample(const Tensor& logits, const SamplingControls& controls);

}  // namespace treadle
