#pragma once

#include "treadle/base/json.h"

namespace treadle::tokenization {

/// The contents of tokenizer.json, from the `tokenizer.ggml.*` members of a GGUF file whose model generates text.
Json write_json(const Json& metadata);

}  // namespace treadle::tokenization
