#pragma once

#include "treadle/engine/options.h"
#include "treadle/engine/scheduling/sequence.h"
#include "treadle/nn/model.h"

namespace treadle {

/// Checks the options, and sizes the pools for them and for the free memory.
Capacity plan_capacity(const LoadedModel& model, const EngineOptions& options);

/// What the pools take when they are full.
uint64_t capacity_bytes(const LoadedModel& model, const Capacity& capacity);

}  // namespace treadle
