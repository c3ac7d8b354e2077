#include "treadle/ops/architecture/head_scan.h"

#include "treadle/base/format.h"
#include "treadle/core/tape.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

constexpr size_t gradient_input = 9;

std::vector<TensorSpec> infer(const Node& node) {
  const auto [x, states, slots] = check_recurrence(node, 4);
  const int64_t tokens = x.size(0);
  const int64_t heads = states.size(1);
  input(node, 0, "values").has_shape({tokens, heads * states.size(3)});
  const Tensor queries = input(node, 5, "queries").is(DType::f32).has_rank(3);
  if (queries.size(1) < 1 || heads % queries.size(1) != 0) {
    fail(ErrorKind::invalid_argument, "{}: {} key heads do not divide the {} heads of states.", node.op->name,
         queries.size(1), heads);
  }
  input(node, 5, "queries").has_shape({tokens, queries.size(1), states.size(2)});
  input(node, 6, "keys").is(DType::f32).has_shape(queries.shape());
  input(node, 7, "decays").is(DType::f32).has_shape({tokens, heads});
  input(node, 8, "strengths").is(DType::f32).has_shape({tokens, heads});
  return {{{tokens, heads, states.size(3)}}};
}

std::vector<TensorSpec> infer_gradient(const Node& node) {
  const Shape values = infer(node)[0].shape;
  input(node, gradient_input, "gradient").is(DType::f32).has_shape(values);
  const Shape keys = {values[0], values[1], node.inputs[1].size(2)};
  const Shape scalars = {values[0], values[1]};
  return {{values}, {keys}, {keys}, {scalars}, {scalars}};
}

/// The heads as [tokens, a, b, key width], of which the dimension `repeated` shares one key head.
struct Sharing {
  Shape shape;
  int repeated;

  explicit Sharing(const HeadScanParts& parts) : shape(parts.keys.shape()), repeated(parts.attributes.tiled ? 1 : 2) {
    shape.insert(shape.begin() + repeated, parts.values.size(1) / parts.keys.size(1));
  }

  Tensor for_each_head(const Tensor& x) const {
    return contiguous(x.unsqueeze(repeated).broadcast_to(shape)).reshape({shape[0], shape[1] * shape[2], shape[3]});
  }

  /// By whole rows, which is faster than `sum` across them.
  Tensor summed(const Tensor& x, const Shape& keys) const {
    const Tensor split = x.reshape(shape);
    Tensor total = split.slice(repeated, 0, 1);
    for (int64_t i = 1; i < shape[repeated]; ++i) total = total + split.slice(repeated, i, i + 1);
    return total.reshape(keys);
  }
};

/// With queries and keys for each head. A few ops for each token: far slower than a kernel.
Tensor scan_tokens(const HeadScanParts& parts, const Recurrence& recurrence, bool stores) {
  const auto& [x, states, slots] = recurrence;
  const Tensor sequences = sequence_of_tokens(slots);
  const Tensor first = equal(take(slots.starts, sequences), arange(x.size(0), x.backend()));
  const Tensor initial = source_states(states, slots.sources);
  std::vector<Tensor> results;
  Tensor state = initial.slice(0, 0, 1);
  for (int64_t token = 0; token < x.size(0); ++token) {
    const auto own = [token](const Tensor& all) { return all.slice(0, token, token + 1); };
    const auto own_scalars = [&](const Tensor& all) { return own(all).unsqueeze(2).unsqueeze(3); };
    const Tensor key = own(parts.keys).unsqueeze(3);
    const Tensor value = own(parts.values).unsqueeze(2);
    state = where(own(first), take(initial, own(sequences)), state) * own_scalars(parts.decays);
    state =
        state + key * ((parts.attributes.delta ? value - sum(state * key, 2) : value) * own_scalars(parts.strengths));
    results.push_back(sum(state * own(parts.queries).unsqueeze(3), 2));
    if (stores) store_states(states, own(slots.destinations), state);
  }
  return concatenate(results, 0).reshape(parts.values.shape());
}

HeadScanParts unshared(HeadScanParts parts) {
  const Sharing sharing(parts);
  parts.queries = sharing.for_each_head(parts.queries);
  parts.keys = sharing.for_each_head(parts.keys);
  return parts;
}

std::vector<Tensor> expand(const Node& node) {
  return {scan_tokens(unshared(HeadScanParts::of(node)), Recurrence::of(node), true)};
}

std::vector<Tensor> expand_gradient(const Node& node) {
  HeadScanParts parts = unshared(HeadScanParts::of(node));
  std::vector<Tensor> inputs;
  for (Tensor* part : {&parts.values, &parts.queries, &parts.keys, &parts.decays, &parts.strengths}) {
    inputs.push_back(*part = make_parameter(*part));
  }
  const tape::Resumed taped;
  return gradients(scan_tokens(parts, Recurrence::of(node), false), inputs,
                   {.output_gradients = {node.inputs[gradient_input]}});
}

const Op& head_scan_op = register_op({.name = "head_scan", .infer = infer, .expand = expand, .writes = {1}});
const Op& gradient_op = register_op({.name = "head_scan_gradient", .infer = infer_gradient, .expand = expand_gradient});

std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  std::vector<Tensor> inputs = node.inputs;
  inputs.push_back(dy[0]);
  const std::vector<Tensor> found = dispatch(gradient_op, inputs, node.attributes);
  const HeadScanParts parts = HeadScanParts::of(node);
  const auto summed = [&](const Tensor& x) { return Sharing(parts).summed(x, parts.keys.shape()); };
  return {found[0].reshape(inputs[0].shape()), {}, {}, {}, {}, summed(found[1]), summed(found[2]), found[3], found[4]};
}

}  // namespace

HeadScanParts HeadScanParts::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  return {.queries = in[5],
          .keys = in[6],
          .values = in[0].reshape({in[0].size(0), in[1].size(1), in[1].size(3)}),
          .decays = in[7],
          .strengths = in[8],
          .attributes = node.get<HeadScanAttributes>()};
}

Tensor head_scan(const HeadScanParts& parts, const Tensor& states, const StateSlots& slots) {
  const Tensor rows =
      contiguous(parts.values).reshape({parts.values.size(0), parts.values.size(1) * parts.values.size(2)});
  std::vector<Tensor> inputs = {rows,          states,     slots.starts, slots.sources,  slots.destinations,
                                parts.queries, parts.keys, parts.decays, parts.strengths};
  if (rows.size(0) == 0) return copy(parts.values);
  for (size_t i = 2; i < inputs.size(); ++i) inputs[i] = contiguous(inputs[i]);
  if (!is_taped(inputs)) return dispatch(head_scan_op, inputs, parts.attributes)[0];
  // The rule needs the pool as it is before the op writes to it.
  Node saved = {.inputs = inputs, .attributes = parts.attributes};
  saved.inputs[1] = copy(states);
  {
    const NoGradient untaped;
    saved.outputs = dispatch(head_scan_op, inputs, parts.attributes);
  }
  return with_gradient(head_scan_op.name, saved, gradient)[0];
}

}  // namespace treadle
