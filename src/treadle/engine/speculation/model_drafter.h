#pragma once

#include <memory>

#include "treadle/engine/options.h"
#include "treadle/engine/speculation/drafter.h"

namespace treadle {

/// Decodes with `options.model`, in a cache of its own. Refuses a model whose ids do not mean what the target's do.
std::unique_ptr<Drafter> make_model_drafter(const LoadedModel& target, const Capacity& capacity,
                                            const DraftOptions& options);

}  // namespace treadle
