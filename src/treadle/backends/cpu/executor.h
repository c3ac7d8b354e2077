#pragma once

#include <memory>
#include <span>

#include "treadle/base/thread_pool.h"
#include "treadle/core/backend.h"

namespace treadle::cpu {

/// The pool wakes once for a run, and its workers walk the steps together, waiting only where memory conflicts.
std::unique_ptr<Executable> make_executor(std::span<const Step> steps, ThreadPool& pool);

}  // namespace treadle::cpu
