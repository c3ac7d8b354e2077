// What a user may choose by name when a model loads.
#pragma once

#include "treadle/models/load.h"

namespace treadle {

/// What weights can be quantized to while they load.
std::vector<std::string> quantization_names();
/// A format's name gives that format to every matrix, the head too, unless its mix favours more than the head.
std::optional<quant::Mix> find_quantization(const std::string& name);

/// Loads a draft model on the device of `target`. `options` are those with which that was loaded.
std::shared_ptr<const LoadedModel> load_draft_model(const std::string& name, LoadOptions options,
                                                    const LoadedModel& target);

}  // namespace treadle
