// Checkpoints store a layer's experts in several forms. Models ask for one: a matrix [experts * out, in] for each of
// `experts.gate_proj`, `experts.up_proj` and `experts.down_proj`.
#pragma once

#include <functional>

#include "treadle/models/checkpoint.h"

namespace treadle {

/// Brings these into that form, and reads no weight:
///
///   experts.N.gate_proj.weight, or w1, w3 and w2    [out, in] for each expert
///   experts.gate_proj.weight or .bias               [experts, out, in] or [experts, out]
///   experts.gate_up_proj                            [experts, 2 * out, in], each expert's gate above its up
void stack_experts(Checkpoint& checkpoint);

/// A tensor that `fill` writes when it is loaded. Errors call it by the file and the name of `source`.
StoredTensor assembled_tensor(const TensorEntry& source, const TensorSpec& spec, std::function<void(std::byte*)> fill);

}  // namespace treadle
