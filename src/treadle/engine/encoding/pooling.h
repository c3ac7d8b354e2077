#pragma once

#include <span>
#include <vector>

#include "treadle/text/text_config.h"

namespace treadle {

/// The embedding of one text, from its states: [tokens, hidden].
std::vector<float> pooled(std::span<const float> states, const EncoderConfig& encoder);

}  // namespace treadle
