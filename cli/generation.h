// What `run` and `chat` share.
#pragma once

#include <string>

#include "flags.h"
#include "treadle/engine/result_json.h"
#include "treadle/nn/model.h"

namespace treadle::cli {

void declare_generation_flags(Flags& flags, GenerateOptions& options);

/// One line of counts and speeds, which also says why an answer ended early.
std::string result_summary(const Result& result, const LoadedModel& model);

}  // namespace treadle::cli
