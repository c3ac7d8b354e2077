#pragma once

#include <utility>

#include "treadle/base/trace.h"

namespace treadle {

/// Returns what `work` returns, and adds `event` to the trace, if there is one, with the time that it took.
template <class Work>
auto traced(Trace* trace, TraceEvent event, Work work) {
  if (trace == nullptr) return work();
  event.start_ms = now_ms();
  auto result = work();
  event.duration_ms = now_ms() - event.start_ms;
  trace->push_back(std::move(event));
  return result;
}

}  // namespace treadle
