#pragma once

#include <span>

#include "treadle/engine/request.h"

namespace treadle {

/// From a row of finite logits. The `top` likeliest are among the first `vocabulary`, the lower id first among equals.
Logprobs logprobs_of(std::span<const float> logits, TokenId chosen, int32_t top, int64_t vocabulary);

}  // namespace treadle
