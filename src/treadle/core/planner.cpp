#include "treadle/core/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace treadle {
namespace {

struct Placed {
  size_t begin;  // bytes
  size_t end;
  size_t first;  // steps
  size_t last;
};

}  // namespace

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
  std::vector<Placed> placed;  // by `begin`
  for (const size_t index : order) {
    const Lifetime& own = values[index];
    size_t offset = 0;
    for (const Placed& other : placed) {
      if (other.first > own.last || own.first > other.last) continue;
      if (offset + padded(index) <= other.begin) break;
      offset = std::max(offset, other.end);
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                  {.begin = offset, .end = offset + padded(index), .first = own.first, .last = own.last});
    plan.offsets[index] = offset;
    plan.size = std::max(plan.size, offset + padded(index));
  }
  return plan;
}

}  // namespace treadle
