#pragma once

#include <optional>
#include <vector>

#include "treadle/backends/cpu/architecture/grouping.h"
#include "treadle/ops/architecture/expert_mlp.h"

namespace treadle::cpu {

/// Each choice's row of x through its layer of one stack, or of a gate's and an up stack.
struct GroupedProjection {
  Tensor x;             // f32: a row for each run of choices or, if `sorted`, for each place
  bool sorted = false;  // as a result is
  std::vector<StackedLinear> stacks;
  std::optional<ExpertAttributes> gating;  // where there are two
};

/// Whether the stack is packed in a format that the products read.
bool can_multiply(const StackedLinear& stack, const Routines& routines);

/// Adds the phases, and returns their result: a view of a workspace, f32 [places, out].
Tensor add_grouped_projection(const Node& node, Kernel& kernel, const Grouping& grouping, GroupedProjection parts);

}  // namespace treadle::cpu
