#pragma once

#include <map>
#include <string>

#include "treadle/base/progress.h"
#include "treadle/base/thread_pool.h"
#include "treadle/models/opened_model.h"
#include "treadle/ops/linalg/low_rank.h"

namespace treadle {

/// What an adapter adds to each weight that it changes, by the name that the model asks for.
using Terms = std::map<std::string, LowRank>;

/// An empty `adapter` gives none.
Terms read_terms(const OpenedModel& model, const std::string& adapter, const Reporter& reporter);

/// weight + scale * up down, in f32. The sum comes first, so that a weight is rounded once.
Tensor merged(const Tensor& weight, const LowRank& term, ThreadPool& pool);

}  // namespace treadle
