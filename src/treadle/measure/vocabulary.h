#pragma once

#include <span>

#include "treadle/nn/model.h"
#include "treadle/text/tokenizer.h"

namespace treadle {

/// Fails unless both models have as many logits and, where both have a tokenizer, spell each of `ids` alike.
void check_same_vocabulary(const LoadedModel& model, const LoadedModel& reference, std::span<const TokenId> ids);

}  // namespace treadle
