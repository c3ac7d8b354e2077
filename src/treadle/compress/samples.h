// The tokens that a model is calibrated on.
#pragma once

#include <vector>

#include "treadle/compress/compress.h"
#include "treadle/models/opened_model.h"
#include "treadle/train/data/packing.h"

namespace treadle::compress {

/// Every token has a target, a chat's questions too.
using Packs = std::vector<train::Pack>;

/// At most `options.calibration_tokens` of `options.calibration`. `scratch` is a folder that may be written.
Packs read_samples(const CompressOptions& options, const OpenedModel& model, int64_t trained_length,
                   const std::filesystem::path& scratch, int threads);

/// Whole packs from all over, about so many tokens in all.
Packs some_of(const Packs& packs, int64_t tokens);

}  // namespace treadle::compress
