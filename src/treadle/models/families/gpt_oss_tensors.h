#pragma once

#include "treadle/models/checkpoint.h"
#include "treadle/models/published.h"

namespace treadle::families {

/// Brings gpt-oss's experts into the form of expert_tensors.h. Its gate and up take turns along `out`, and each is
///
///   NAME          floats [experts, in, out], or else both of
///   NAME_blocks   u8 [experts, out, in / 32, 16]: MXFP4 codes, neighbours in one byte
///   NAME_scales   u8 [experts, out, in / 32]
///   NAME_bias     floats [experts, out]
void unfuse_gpt_oss_experts(Checkpoint& checkpoint);
/// The way back, to floats.
void fuse_gpt_oss_experts(const ModelConfig& config, TensorPlan& plan);

}  // namespace treadle::families
