#include "treadle/core/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace treadle {

// Largest first, each into the lowest gap that holds it: small values fill the holes that large ones leave.
ArenaPlan plan_arena(std::span<const Lifetime> values) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order,
                    [&](size_t a, size_t b) { return std::pair(values[b].size, a) < std::pair(values[a].size, b); });

  const auto padded = [&](size_t index) {
    return (values[index].size + ArenaPlan::alignment - 1) / ArenaPlan::alignment * ArenaPlan::alignment;
  };
  ArenaPlan plan{.offsets = std::vector<size_t>(values.size())};
  std::vector<std::pair<size_t, size_t>> taken;
  for (size_t placed = 0; placed < order.size(); ++placed) {
    const size_t index = order[placed];
    taken.clear();
    for (const size_t other : std::span(order).first(placed)) {
      if (values[other].first <= values[index].last && values[index].first <= values[other].last) {
        taken.emplace_back(plan.offsets[other], plan.offsets[other] + padded(other));
      }
    }
    std::ranges::sort(taken);
    size_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + padded(index) <= begin) break;
      offset = std::max(offset, end);
    }
    plan.offsets[index] = offset;
    plan.size = std::max(plan.size, offset + padded(index));
  }
  return plan;
}

}  // namespace treadle
