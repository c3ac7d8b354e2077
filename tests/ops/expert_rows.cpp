#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/architecture/mixture.h"

namespace treadle::testing {
namespace {

using Values = std::vector<double>;

constexpr double split_tolerance = 4e-5;  // a GPU multiplies floats as sums of two 16-bit numbers

Tensor one_token(const Tensor& x, int64_t token) { return x.defined() ? x.slice(0, token, token + 1) : x; }

/// The indices of `values`, from the greatest down.
std::vector<int> ranking(const Values& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) { return std::pair(-values[a], a) < std::pair(-values[b], b); });
  return order;
}

Values in_best_groups(Values merits, const RoutingAttributes& routing) {
  const int64_t size = std::ssize(merits) / routing.groups;
  Values totals;
  for (auto first = merits.begin(); first != merits.end(); first += size) {
    Values group(first, first + size);
    std::ranges::sort(group);
    totals.push_back(std::accumulate(group.end() - routing.group_terms, group.end(), 0.0));
  }
  const std::vector<int> order = ranking(totals);
  for (int64_t rank = routing.chosen_groups; rank < routing.groups; ++rank) {
    std::fill_n(merits.begin() + order[rank] * size, size, -INFINITY);
  }
  return merits;
}

Arrays route_in_float64(const Array& logits, const Array& bias, const RoutingAttributes& routing) {
  const int64_t count = logits.size(1);
  const Shape shape = {logits.size(0), routing.chosen};
  Arrays routes = {result_of(shape, DType::i32), result_of(shape)};
  for (int64_t token = 0; token < shape[0]; ++token) {
    Values scores(count);
    for (int64_t i = 0; i < count; ++i) scores[i] = std::exp(logits[token * count + i]);
    const double all = std::accumulate(scores.begin(), scores.end(), 0.0);
    for (double& score : scores) score /= routing.scoring == Scoring::softmax ? all : 1 + score;
    Values merits = scores;
    for (size_t i = 0; i < bias.values.size(); ++i) merits[i] += bias.values[i];
    const std::vector<int> order = ranking(in_best_groups(merits, routing));
    double total = routing.epsilon;
    for (int64_t i = 0; i < routing.chosen; ++i) total += scores[order[i]];
    for (int64_t i = 0; i < routing.chosen; ++i) {
      routes[0].values[token * routing.chosen + i] = order[i];
      routes[1].values[token * routing.chosen + i] = scores[order[i]] * routing.scale / (routing.normalize ? total : 1);
    }
  }
  return routes;
}

Row route_row(std::string label, Array logits, Array bias, const RoutingAttributes& routing) {
  const auto call = [=](const Tensors& in) -> Tensors {
    const Routes routes = route(in[0], in[1], routing);
    return {routes.experts, routes.weights};
  };
  return {.op = "route",
          .label = std::move(label),
          .inputs = {std::move(logits), std::move(bias)},
          .call = call,
          .reference = [=](const Arrays& in) { return route_in_float64(in[0], in[1], routing); },
          .tolerance = 1e-5,
          .alone = [=](const Tensors& in, int64_t token) { return call({one_token(in[0], token), in[1]}); }};
}

OP_TABLE(Route) {
  const auto logits = [&](int64_t tokens, int64_t experts) { return random.uniform({tokens, experts}, -4, 4); };
  rows.push_back(route_row("softmax", logits(5, 128), {}, {.chosen = 8}));
  rows.push_back(route_row("many experts", logits(3, 512), {}, {.chosen = 10}));
  rows.push_back(route_row("all of them", logits(3, 5), {}, {.chosen = 5}));
  rows.push_back(route_row("no tokens", logits(0, 8), {}, {.chosen = 2}));
  rows.push_back(route_row("large logits", random.uniform({3, 40}, 190, 200), {}, {.chosen = 4}));
  rows.push_back(route_row("ties", random.integers({6, 70}, -1, 2, DType::f32), {}, {.chosen = 6}));
  rows.push_back(route_row("tied groups", random.integers({6, 24}, 0, 1, DType::f32), {},
                           {.chosen = 4, .groups = 6, .chosen_groups = 2}));
  rows.push_back(route_row("groups by their best, scaled", logits(7, 160), {},
                           {.chosen = 6, .groups = 8, .chosen_groups = 3, .normalize = false, .scale = 16}));
  rows.push_back(route_row("sigmoid, bias, epsilon", logits(7, 33), random.uniform({33}),
                           {.chosen = 4, .scoring = Scoring::sigmoid, .epsilon = 0.01f}));
  rows.push_back(route_row(
      "groups by their best two, merits below 0", logits(9, 256), random.uniform({256}, -2, -1.5),
      {.chosen = 8, .scoring = Scoring::sigmoid, .groups = 8, .chosen_groups = 4, .group_terms = 2, .scale = 2.5f}));

  Row poisoned = route_row("NaN", array_of({1, 4}, {0, 1, NAN, 3}), {}, {.chosen = 2, .scoring = Scoring::sigmoid});
  poisoned.reference = [](const Arrays&) -> Arrays {
    return {array_of({1, 2}, {2, 3}, DType::i32), array_of({1, 2}, {NAN, NAN})};
  };
  poisoned.no_gradient = "the reference is a constant";
  rows.push_back(poisoned);
}

/// Row r of x / repeats, through the layer `choices[r]`.
Array through_layers(const Array& x, const Array& choices, const Array& weight, const Array& bias, int64_t count) {
  const int64_t rows = std::ssize(choices.values);
  const int64_t in = x.size(1);
  const int64_t out = weight.size(0) / count;
  return reference::generate({rows, out}, DType::f32, [&](int64_t i) {
    const int64_t line = static_cast<int64_t>(choices[i / out]) * out + i % out;
    const double* values = &x.values[i / out / (rows / x.size(0)) * in];
    return std::inner_product(values, values + in, &weight.values[line * in], bias.defined() ? bias[line] : 0.0);
  });
}

double tolerance_of(DType dtype) { return is_quantized(dtype) ? 0.015 : 1e-5; }  // activations are rounded to 8 bits

/// Hopper rounds the input of 16-bit weights to f16, by at most 2^-11.
double warpgroup_tolerance_of(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16 ? 0.0005 : 0; }

Row grouped_row(Random& random, DType dtype, int64_t tokens, int count, Shape layer) {
  const auto call = [=](const Tensors& in) -> Tensors { return {grouped_linear(in[0], in[1], {in[2], in[3]}, count)}; };
  return {
      .op = "grouped_linear",
      .label = formatted("{} rows, {} of {} {}", tokens, count, name(dtype), to_string(layer)),
      .inputs = {random.uniform({tokens, layer[1]}), random.integers({tokens}, 0, count - 1),
                 random.weight({count * layer[0], layer[1]}, dtype).placed(Placement::matrix),
                 tokens % 2 == 1 ? random.uniform({count * layer[0]}) : Array()},
      .call = call,
      .reference = [=](const Arrays& in) -> Arrays { return {through_layers(in[0], in[1], in[2], in[3], count)}; },
      .tolerance = tolerance_of(dtype),
      .alone = [=](const Tensors& in,
                   int64_t token) { return call({one_token(in[0], token), one_token(in[1], token), in[2], in[3]}); },
      .gpu_tolerance = split_tolerance,
      .warpgroup_tolerance = warpgroup_tolerance_of(dtype)};
}

OP_TABLE(GroupedLinear) {
  for (const DType dtype : weight_formats) {
    const int64_t width = block_values(dtype) == 256 ? 512 : 320;
    rows.push_back(grouped_row(random, dtype, 3, 4, {32, width}));
    rows.push_back(grouped_row(random, dtype, 38, 2, {32, width}));
  }
  rows.push_back(grouped_row(random, DType::f32, 0, 3, {8, 16}));
  rows.push_back(grouped_row(random, DType::f32, 9, 5, {7, 21}));
  Row& trained = rows.emplace_back(grouped_row(random, DType::f32, 37, 9, {41, 35}));
  trained.inputs[2].placement = Placement::plain;
  trained.inputs[1] = random.integers({37}, 1, 7);  // so that two layers have no rows
  trained.gradient_ops = {"grouped_input_gradient", "grouped_weight_gradient"};
  rows.push_back(grouped_row(random, DType::q4_0, 11, 5, {41, 64}));
  rows.push_back(grouped_row(random, DType::q8_0, 231, 2, {32, 64}));
  rows.push_back(grouped_row(random, DType::bf16, 301, 2, {272, 24}));  // two bands, and two groups of each layer
}

struct ExpertCase {
  int64_t tokens = 1;
  int64_t chosen = 2;
  int64_t hidden = 256;
  int64_t intermediate = 256;
  std::array<DType, 3> formats{};  // of gate, up and down
  ExpertAttributes attributes = {.count = 4};
  bool biased = false;
  bool residual = false;
};

// An expert row's inputs: x, experts, weights, residual, and then each weight and its bias.
Tensors call_experts(const ExpertAttributes& attributes, const Tensors& in) {
  return {expert_mlp({.x = in[0],
                      .routes = {in[1], in[2]},
                      .residual = in[3],
                      .layers = {{in[4], in[5]}, {in[6], in[7]}, {in[8], in[9]}, attributes}})};
}

Array experts_in_float64(const ExpertAttributes& attributes, const Arrays& in) {
  const Array gate = through_layers(in[0], in[1], in[4], in[5], attributes.count);
  const Array up = through_layers(in[0], in[1], in[6], in[7], attributes.count);
  Array hidden = reference::activate(gate, attributes.activation, up);
  if (const std::optional<GateClamp> clamp = attributes.clamp) {
    hidden = reference::generate(gate.shape, DType::f32, [&](int64_t i) {
      const double low = std::min<double>(gate[i], clamp->limit);
      return (std::clamp<double>(up[i], -clamp->limit, clamp->limit) + 1) * low / (1 + std::exp(-clamp->alpha * low));
    });
  }
  const Array each = through_layers(hidden, in[1], in[8], in[9], attributes.count);
  const int64_t width = each.size(1);
  const int64_t chosen = in[1].size(1);
  return reference::generate({in[0].size(0), width}, DType::f32, [&](int64_t i) {
    double total = in[3].defined() ? in[3][i] : 0;
    for (int64_t choice = i / width * chosen; choice < (i / width + 1) * chosen; ++choice) {
      total += in[2][choice] * each[choice * width + i % width];
    }
    return total;
  });
}

Row expert_row(Random& random, const ExpertCase& parts) {
  const ExpertAttributes attributes = parts.attributes;
  const Shape routes = {parts.tokens, parts.chosen};
  const Shape shape = {parts.tokens, parts.hidden};
  Arrays inputs = {random.uniform(shape), random.integers(routes, 0, static_cast<int>(attributes.count) - 1),
                   random.uniform(routes, 0.1, 1), parts.residual ? random.uniform(shape, -0.2, 0.2) : Array()};
  double tolerance = 0;
  for (size_t i = 0; i < parts.formats.size(); ++i) {
    const int64_t rows = attributes.count * (i == 2 ? parts.hidden : parts.intermediate);
    const int64_t width = i == 2 ? parts.intermediate : parts.hidden;
    inputs.push_back(random.weight({rows, width}, parts.formats[i]).placed(Placement::matrix));
    inputs.push_back(parts.biased ? random.uniform({rows}, -0.3, 0.3) : Array());
    tolerance += tolerance_of(parts.formats[i]);
  }
  return {.op = "expert_mlp",
          .label = formatted("{} tokens, {} of {}, {} by {}, {} {} {}", parts.tokens, parts.chosen, attributes.count,
                             parts.hidden, parts.intermediate, name(parts.formats[0]), name(parts.formats[1]),
                             name(parts.formats[2])),
          .inputs = std::move(inputs),
          .call = [=](const Tensors& in) { return call_experts(attributes, in); },
          .reference = [=](const Arrays& in) -> Arrays { return {experts_in_float64(attributes, in)}; },
          .tolerance = tolerance,
          .alone =
              [=](Tensors in, int64_t token) {
                for (size_t i = 0; i < 4; ++i) in[i] = one_token(in[i], token);
                return call_experts(attributes, in);
              },
          .gpu_tolerance = 3 * split_tolerance,
          .warpgroup_tolerance = 3 * warpgroup_tolerance_of(parts.formats[0])};
}

OP_TABLE(ExpertMlp) {
  using enum DType;
  const ExpertAttributes clamped = {.count = 3, .clamp = GateClamp{.limit = 0.4f}};
  for (const int64_t tokens : {1, 3, 19}) {
    rows.push_back(expert_row(random, {.tokens = tokens, .formats = {q4_k, q4_k, q6_k}, .residual = tokens != 3}));
    rows.push_back(expert_row(random, {.tokens = tokens,
                                       .hidden = 320,
                                       .intermediate = 64,
                                       .formats = {mxfp4, mxfp4, mxfp4},
                                       .attributes = clamped,
                                       .biased = true}));
    rows.push_back(expert_row(random, {.tokens = tokens,
                                       .chosen = 3,
                                       .hidden = 64,
                                       .intermediate = 32,
                                       .formats = {bf16, bf16, f16},
                                       .attributes = {.count = 9, .activation = Activation::gelu_tanh}}));
  }
  rows.push_back(expert_row(random, {.tokens = 2, .intermediate = 32, .formats = {q5_k, q8_0, q5_0}, .biased = true}));
  rows.push_back(expert_row(random, {.tokens = 0, .hidden = 8, .intermediate = 8}));
  rows.push_back(expert_row(
      random,
      {.tokens = 5, .hidden = 23, .intermediate = 13, .attributes = clamped, .biased = true, .residual = true}));
  rows.push_back(expert_row(
      random,
      {.tokens = 110, .hidden = 64, .intermediate = 32, .formats = {q8_0, q8_0, q4_0}, .attributes = {.count = 2}}));
  rows.push_back(expert_row(random, {.tokens = 23,
                                     .hidden = 32,
                                     .intermediate = 144,
                                     .formats = {f16, f16, bf16},
                                     .attributes = {.count = 3},
                                     .biased = true}));
}

OP_TABLE(ExpertsInExtraFormats) {
  const auto add = [&](DType dtype) {
    for (const int64_t tokens : {1, 3}) {
      rows.push_back(
          expert_row(random, {.tokens = tokens, .formats = {dtype, dtype, dtype}, .attributes = {.count = 2}}));
    }
  };
  std::ranges::for_each(std::ranges::find(weight_formats, DType::q2_k), std::end(weight_formats), add);
  std::ranges::for_each(checkpoint_formats, add);
}

/// Its inputs are an expert row's with the router's weight and bias for the routes, then a norm's weight and a choice
/// bias.
Row mixture_row(Random& random, const ExpertCase& parts, DType router, RoutingAttributes routing, bool normed) {
  constexpr float epsilon = 0.01f;
  const ExpertAttributes attributes = parts.attributes;
  routing.chosen = parts.chosen;
  Row row = expert_row(random, parts);
  row.op = "mixture";
  row.inputs[1] = random.uniform({attributes.count, parts.hidden}, -0.3, 0.3, router).placed(Placement::matrix);
  row.inputs[2] = parts.biased ? random.uniform({attributes.count}) : Array();
  row.inputs.push_back(normed ? random.uniform({parts.hidden}, 0.4, 0.7) : Array());
  row.inputs.push_back(routing.scoring == Scoring::sigmoid ? random.uniform({attributes.count}, -0.2, 0.2) : Array());
  row.call = [=](const Tensors& in) {
    const Node node = Mixture{.x = in[0],
                              .norm_weight = in[10],
                              .epsilon = epsilon,
                              .router = {in[1], in[2]},
                              .choice_bias = in[11],
                              .routing = routing,
                              .residual = in[3],
                              .layers = {{in[4], in[5]}, {in[6], in[7]}, {in[8], in[9]}, attributes}}
                          .node();
    return dispatch(*node.op, node.inputs, node.attributes);
  };
  row.reference = [=](Arrays in) -> Arrays {
    if (normed) in[0] = reference::normalize(in[0], in[10], {}, {.epsilon = epsilon});
    const Arrays routes = route_in_float64(reference::linear(in[0], in[1], in[2]), in[11], routing);
    in[1] = routes[0];
    in[2] = routes[1];
    return {experts_in_float64(attributes, in)};
  };
  row.alone = [call = row.call](Tensors in, int64_t token) {
    for (const size_t i : {0, 3}) in[i] = one_token(in[i], token);
    return call(in);
  };
  return row;
}

OP_TABLE(Mixture) {
  using enum DType;
  const ExpertCase wide = {
      .hidden = 768, .intermediate = 32, .formats = {q4_k, q4_k, q8_0}, .attributes = {.count = 6}, .residual = true};
  rows.push_back(mixture_row(random, wide, f32, {}, true));
  ExpertCase narrow = {.tokens = 3,
                       .chosen = 9,
                       .hidden = 32,
                       .intermediate = 16,
                       .formats = {bf16, bf16, bf16},
                       .attributes = {.count = 160, .clamp = GateClamp{.limit = 0.4f}},
                       .biased = true};
  const RoutingAttributes grouped = {.scoring = Scoring::sigmoid, .groups = 8, .chosen_groups = 3, .group_terms = 2};
  rows.push_back(mixture_row(random, narrow, bf16, grouped, false));
  narrow.attributes = {.count = 20};
  for (const int64_t tokens : {2, 7}) {
    narrow.tokens = tokens;
    rows.push_back(mixture_row(random, narrow, f16, {.normalize = false, .scale = 2}, true));
  }
}

/// A GPU has one kernel for these.
OP_TABLE(MixtureOfOneToken) {
  using enum DType;
  const auto add = [&](const ExpertCase& parts, DType router, const RoutingAttributes& routing, bool normed) {
    Row& row = rows.emplace_back(mixture_row(random, parts, router, routing, normed));
    row.no_gradient = "that of the composite, which the table above checks";
  };
  add({.chosen = 3, .hidden = 256, .intermediate = 768, .formats = {q5_k, q5_k, q6_k}, .residual = true}, f32, {},
      true);
  add({.chosen = 4,
       .hidden = 2336,
       .intermediate = 288,
       .formats = {mxfp4, mxfp4, mxfp4},
       .attributes = {.count = 5, .clamp = GateClamp{.limit = 0.4f}},
       .biased = true},
      bf16, {}, true);
  add({.chosen = 27, .hidden = 64, .intermediate = 32, .formats = {q5_0, q5_0, q5_1}, .attributes = {.count = 160}},
      f16, {.scoring = Scoring::sigmoid, .groups = 8, .chosen_groups = 3, .group_terms = 2}, false);
  // These two also fit the emulator's few multiprocessors.
  add({.chosen = 1, .formats = {q4_k, q4_k, q6_k}, .attributes = {.count = 3}}, f32, {.normalize = false}, true);
  add({.chosen = 3,
       .hidden = 288,
       .intermediate = 96,
       .formats = {q4_1, q4_1, q4_0},
       .attributes = {.count = 13},
       .biased = true,
       .residual = true},
      bf16, {.scoring = Scoring::sigmoid}, true);
}

}  // namespace
}  // namespace treadle::testing
