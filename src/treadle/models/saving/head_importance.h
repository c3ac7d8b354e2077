#pragma once

#include "treadle/models/saving/source_tensor.h"

namespace treadle {

/// Sets the head's `importance` from the norm before it. A channel that this norm enlarges moves every logit, and that
/// much is known without any text. The tensors have GGUF's names.
void weigh_head(SourceTensors& tensors);

}  // namespace treadle
