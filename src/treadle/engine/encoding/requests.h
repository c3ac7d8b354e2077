#pragma once

#include "treadle/engine/encoding.h"

namespace treadle {

/// Refuses a request that the model cannot serve. It counts the texts from 1.
void check_request(const EncodingRequest& request, const LoadedModel& model);

}  // namespace treadle
