#pragma once

#include <vector>

#include "treadle/text/text_config.h"

namespace treadle::fuzz {

/// One tokenizer with a template for each way of writing tool calls.
const std::vector<TextConfig>& reply_dialects();

}  // namespace treadle::fuzz
