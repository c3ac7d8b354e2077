// What Gemma 4 shares with its forerunners.
#pragma once

#include <vector>

#include "treadle/models/architecture.h"
#include "treadle/nn/decoder.h"
#include "treadle/nn/rope.h"

namespace treadle::families {

/// The defaults in transformers that all Gemmas share, with one's own in place of some.
Json::Object gemma_defaults(const Json::Object& changes);

/// The keys and the tensors that all Gemmas spell alike, after one's own.
GgufForm gemma_gguf(GgufForm own);

/// Each layer's window. Without `layer_types`, `sliding_window_pattern` lists the layers that have one, or gives the
/// period of those that do not, which is otherwise `period`.
std::vector<int64_t> read_gemma_windows(const ModelConfig& config, int64_t period);

/// From Gemma 3 on, a layer with a window has a base of its own and is not stretched.
RopeOptions read_gemma_rope(const ModelConfig& config, int64_t head_width, int64_t window);

EndScales read_gemma_scales(const ModelConfig& config);

}  // namespace treadle::families
