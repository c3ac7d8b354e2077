#include "treadle/ops/architecture/state_slots.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/cache/read_cache.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// A condition for each row ([rows]), in the rank of `values`.
Tensor for_rows_of(const Tensor& condition, const Tensor& values) {
  Shape shape(values.rank(), 1);
  shape[0] = condition.size(0);
  return condition.reshape(shape);
}

/// Slot 0 stands in for -1. Any other negative slot stays, for `take` to refuse.
Tensor readable(const Tensor& slots) { return where(equal(slots, -1), 0, slots); }

int64_t named_slots(const Tensor& slots) {
  return std::ranges::count_if(contiguous(slots).read<int32_t>(), [](int32_t slot) { return slot >= 0; });
}

}  // namespace

Recurrence check_recurrence(const Node& node, int states_rank) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
  const Tensor states = input(node, 1, "states").is(DType::f32).has_rank(states_rank).is_contiguous();
  const Tensor sources = input(node, 3, "sources").is(DType::i32).has_rank(1);
  input(node, 2, "starts").is(DType::i32).has_shape({sources.size(0) + 1});
  input(node, 4, "destinations").is(DType::i32).has_shape({x.size(0)});
  if (states.count() == 0) {
    fail(ErrorKind::invalid_argument, "{}: states is {}, but must not be empty.", node.op->name, to_string(states));
  }
  if (x.size(0) > 0 && sources.size(0) == 0) {
    fail(ErrorKind::invalid_argument, "{}: sources is empty, but the tokens need a sequence.", node.op->name);
  }
  return Recurrence::of(node);
}

double recurrence_bytes(const Node& node) {
  const auto [x, states, slots] = Recurrence::of(node);
  const int64_t touched = named_slots(slots.sources) + named_slots(slots.destinations);
  const int64_t slot_bytes = states.bytes() / states.size(0);
  return operand_bytes(node) + static_cast<double>(touched * slot_bytes - states.bytes());
}

Tensor sequence_of_tokens(const StateSlots& slots) {
  return sequences_of_tokens(slots.starts, slots.destinations.size(0));
}

Tensor source_states(const Tensor& states, const Tensor& sources) {
  return where(for_rows_of(equal(sources, -1), states), 0, take(states, readable(sources)));
}

// No op skips a row. So one without a destination repeats the write of the last row that has one, and where none has,
// slot 0 gets what it already holds.
void store_states(const Tensor& states, const Tensor& destinations, const Tensor& rows) {
  const Tensor own = arange(destinations.size(0), states.backend());
  const Tensor skipped = equal(destinations, -1);
  const Tensor chosen = where(skipped, max(where(skipped, 0, own)), own);
  const Tensor slots = take(destinations, chosen);
  const Tensor targets = readable(slots);
  put(states, targets, where(for_rows_of(equal(slots, -1), states), take(states, targets), take(rows, chosen)));
}

// For a small tail, 1 + tail would round away the digits that the series keeps.
Tensor softplus(const Tensor& x) {
  const Tensor tail = exp(minimum(x, -x));
  return maximum(x, 0) + where(less(tail, 0.01), tail * (1 - tail * (0.5 - tail / 3)), log(1 + tail));
}

}  // namespace treadle
