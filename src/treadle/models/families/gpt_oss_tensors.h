#pragma once

#include "treadle/models/checkpoint.h"
#include "treadle/models/published.h"
#include "treadle/models/saving/source_tensor.h"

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

/// Whether it is a gpt-oss whose experts are all MXFP4.
bool has_mxfp4_experts(const Checkpoint& checkpoint);
/// Replaces the published experts with blocks and scales, made from the `stacks` that the model asks for. Returns the
/// `quantization_config` that says so.
Json pack_gpt_oss_experts(const std::map<std::string, SourceTensor>& stacks, SourceTensors& published);

}  // namespace treadle::families
