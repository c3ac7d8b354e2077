#include "treadle/ops/attention/write_and_attend.h"

#include <algorithm>

#include "treadle/ops/checks.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {
namespace {

enum Input { key_input = 8, value_input, slots_input, frequencies_input, first_norm, next_input = first_norm + 3 };

struct Attributes {
  AttentionAttributes attention;
  RopeAttributes rope;
  std::array<float, 3> epsilons;
  bool settled;
};

Attributes attributes_of(const WriteAndAttend& parts) {
  const auto& [query, key, value] = parts.norms;
  return {parts.attention, parts.rope, {query.epsilon, key.epsilon, value.epsilon}, parts.settled};
}

std::vector<Tensor> inputs_of(const WriteAndAttend& parts) {
  const auto& [positions, starts, pages] = parts.sequences;
  std::vector<Tensor> inputs = {parts.x.query, parts.cache.keys, parts.cache.values, positions, starts, pages};
  inputs.insert(inputs.end(),
                {parts.terms.sinks, parts.terms.slopes, parts.x.key, parts.x.value, parts.slots, parts.frequencies});
  for (const auto& norm : parts.norms) inputs.push_back(norm.weight);
  inputs.insert(inputs.end(), {parts.next_weight, parts.later_weights[0], parts.later_weights[1]});
  return inputs;
}

/// The node of its last part.
Node attention_of(const Node& node) {
  const std::vector<const Op*> ops = registered_ops();
  return make_node(**std::ranges::find(ops, "paged_attention", &Op::name),
                   {node.inputs.begin(), node.inputs.begin() + key_input}, node.get<Attributes>().attention);
}

std::vector<TensorSpec> infer(const Node& node) {
  const Shape result = attention_of(node).outputs[0].shape();
  const Tensor& query = node.inputs[0];
  const int64_t tokens = query.size(0);
  const Tensor values = input(node, 2, "cache.values");
  input(node, key_input, "key").is(DType::f32).has_shape({tokens, values.size(1), query.size(2)});
  input(node, value_input, "value").is(DType::f32).has_shape({tokens, values.size(1), values.size(3)});
  input(node, slots_input, "slots").is(DType::i32).has_shape({tokens});
  if (node.inputs[frequencies_input].defined()) {
    check_rope({.op = node.op, .inputs = {node.inputs[3], node.inputs[frequencies_input]}}, query, 0);
  }
  optional_input(node, first_norm, "the query's norm").is(DType::f32).has_shape({query.size(2)});
  optional_input(node, first_norm + 1, "the key's norm").is(DType::f32).has_shape({query.size(2)});
  optional_input(node, first_norm + 2, "the value's norm").is(DType::f32).has_shape({values.size(3)});
  return {{result}};
}

std::vector<Tensor> expand(const Node& node) {
  const WriteAndAttend parts = WriteAndAttend::of(node);
  const auto normed = [&](const Tensor& x, size_t part) {
    const auto& [weight, epsilon] = parts.norms[part];
    return weight.defined() ? rms_norm(x, weight, epsilon) : x;
  };
  QueryKeyValue x = {normed(parts.x.query, 0), normed(parts.x.key, 1), normed(parts.x.value, 2)};
  if (parts.frequencies.defined()) {
    x.query = rope_write_cache(x, parts.sequences.positions, parts.frequencies, parts.slots, parts.cache, parts.rope);
  } else {
    write_cache(x.key, x.value, parts.slots, parts.cache);
  }
  return {paged_attention(x.query, parts.cache, parts.sequences, parts.attention, parts.terms)};
}

// The new keys and values are written in place of being read, so the cache's bytes stay the same.
Cost cost(const Node& node) {
  Cost total = cost_of(attention_of(node));
  for (size_t i = key_input; i < next_input; ++i) {
    if (node.inputs[i].defined()) total.bytes += static_cast<double>(node.inputs[i].bytes());
  }
  return total;
}

const Op& write_and_attend_op =
    register_op({.name = "write_and_attend", .infer = infer, .expand = expand, .cost = cost, .writes = {1, 2}});

}  // namespace

WriteAndAttend WriteAndAttend::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  WriteAndAttend parts = {
      .x = {.query = in[0]}, .cache = {in[1], in[2]}, .sequences = {in[3], in[4], in[5]}, .terms = {in[6], in[7]}};
  if (node.op != &write_and_attend_op) {
    parts.attention = node.get<AttentionAttributes>();
    return parts;
  }
  const auto& attributes = node.get<Attributes>();
  parts.x = {in[0], in[key_input], in[value_input]};
  for (size_t i = 0; i < parts.norms.size(); ++i) parts.norms[i] = {in[first_norm + i], attributes.epsilons[i]};
  parts.frequencies = in[frequencies_input];
  parts.rope = attributes.rope;
  parts.slots = in[slots_input];
  parts.attention = attributes.attention;
  parts.settled = attributes.settled;
  parts.next_weight = in[next_input];
  parts.later_weights = {in[next_input + 1], in[next_input + 2]};
  return parts;
}

Node WriteAndAttend::node() const { return make_node(write_and_attend_op, inputs_of(*this), attributes_of(*this)); }

Tensor write_and_attend(const WriteAndAttend& parts) {
  return dispatch(write_and_attend_op, inputs_of(parts), attributes_of(parts))[0];
}

}  // namespace treadle
