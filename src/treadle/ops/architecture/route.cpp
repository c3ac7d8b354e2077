#include "treadle/ops/architecture/route.h"

#include <limits>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor logits = input(node, 0, "logits").is(DType::f32).has_rank(2);
  const auto& routing = node.get<RoutingAttributes>();
  check_routing(node, 1, logits.size(1), routing);
  const Shape shape = {logits.size(0), routing.chosen};
  return {{shape, DType::i32}, {shape}};
}

/// The indices of the `count` greatest along the last dimension.
Tensor best_of(const Tensor& x, int64_t count) {
  return contiguous(argsort(x, SortOrder::descending).slice(-1, 0, count));
}

/// Minus infinity for the experts outside the best groups.
Tensor keep_best_groups(const Tensor& merits, const RoutingAttributes& routing) {
  const Tensor grouped = merits.reshape({merits.size(0), routing.groups, merits.size(1) / routing.groups});
  const Tensor totals = sum(take_along(grouped, best_of(grouped, routing.group_terms)));
  const Tensor ranks = argsort(argsort(totals.reshape({merits.size(0), routing.groups}), SortOrder::descending));
  const Tensor kept = less(ranks, static_cast<double>(routing.chosen_groups)).unsqueeze(-1);
  return where(kept, grouped, -std::numeric_limits<double>::infinity()).reshape(merits.shape());
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& logits = node.inputs[0];
  const Tensor& bias = node.inputs[1];
  const auto& routing = node.get<RoutingAttributes>();
  const Tensor scores = routing.scoring == Scoring::softmax ? softmax(logits) : activate(logits, Activation::sigmoid);
  Tensor merits = bias.defined() ? scores + bias : scores;
  if (routing.chosen_groups < routing.groups) merits = keep_best_groups(merits, routing);
  const Tensor experts = best_of(merits, routing.chosen);
  Tensor weights = take_along(scores, experts);
  if (routing.normalize) weights = weights / (sum(weights) + routing.epsilon);
  return {experts, weights * routing.scale};
}

const Op& route_op = register_op({.name = "route", .infer = infer, .expand = expand});

}  // namespace

void check_routing(const Node& node, size_t index, int64_t experts, const RoutingAttributes& routing) {
  optional_input(node, index, "bias").is(DType::f32).has_shape({experts});
  if (routing.chosen_groups < 1 || routing.chosen_groups > routing.groups || experts % routing.groups != 0) {
    fail(ErrorKind::invalid_argument, "{}: it cannot choose {} of {} equal groups of {} experts.", node.op->name,
         routing.chosen_groups, routing.groups, experts);
  }
  const int64_t group_size = experts / routing.groups;
  if (routing.chosen < 1 || routing.chosen > routing.chosen_groups * group_size) {
    fail(ErrorKind::invalid_argument, "{}: it cannot choose {} of {} experts.", node.op->name, routing.chosen,
         routing.chosen_groups * group_size);
  }
  if (routing.group_terms < 1 || routing.group_terms > std::min<int64_t>(2, group_size)) {
    fail(ErrorKind::invalid_argument, "{}: a group of {} cannot rank by its best {}.", node.op->name, group_size,
         routing.group_terms);
  }
}

Routes route(const Tensor& logits, const Tensor& bias, const RoutingAttributes& attributes) {
  const std::vector<Tensor> outputs = dispatch(route_op, {logits, bias}, attributes);
  return {.experts = outputs[0], .weights = outputs[1]};
}

}  // namespace treadle
