// What `run` and `chat` share.
#pragma once

#include <string>

#include "flags.h"
#include "treadle/base/json.h"
#include "treadle/engine/request.h"
#include "treadle/nn/model.h"

namespace treadle::cli {

void declare_generation_flags(Flags& flags, GenerateOptions& options);

Json result_json(const Result& result, const LoadedModel& model);

/// One line of counts and speeds, which also says why an answer ended early.
std::string result_summary(const Result& result, const LoadedModel& model);

}  // namespace treadle::cli
