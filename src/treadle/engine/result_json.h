#pragma once

#include "treadle/base/json.h"
#include "treadle/engine/request.h"

namespace treadle {

struct LoadedModel;

/// Tokens a second, without the cached ones; 0 where that part took no step.
double prompt_speed(const Result& result);
double decode_speed(const Result& result);

/// A finished request, as `run --json` prints it.
Json result_json(const Result& result, const LoadedModel& model);

}  // namespace treadle
