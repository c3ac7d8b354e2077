#include "treadle/nn/experts.h"

#include <algorithm>
#include <utility>

#include "treadle/nn/balance.h"
#include "treadle/nn/beside.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle {
namespace {

Tensor load_bias(const Weights& weights, const std::string& name, int64_t size, Mobility mobility = Mobility::fixed) {
  return weights.load({.name = name, .shape = {size}, .initial = Initial::zeros, .mobility = mobility});
}

Tensor load_choice_bias(const Weights& weights, const MixtureOptions& options) {
  if (options.choice_bias.empty()) return {};
  return weights.load(
      {.name = options.choice_bias, .shape = {options.experts}, .initial = Initial::zeros, .learned = false});
}

StackedLinear load_stack(const Weights& weights, const MixtureOptions& options, int64_t in, int64_t out,
                         Tensor& columns) {
  const int64_t rows = options.experts * out;
  const WeightRequest request = {
      .name = "weight", .shape = {rows, in}, .use = WeightUse::matrix, .mobility = Mobility::experts};
  const OrderedMatrix matrix = options.clamp ? OrderedMatrix{weights.load(request)} : weights.load_ordered(request);
  columns = matrix.columns;
  return {.weight = matrix.weight,
          .bias = options.bias ? load_bias(weights, "bias", rows, Mobility::experts) : Tensor()};
}

}  // namespace

Router::Router(const Weights& weights, const MixtureOptions& options, Tensor choice_bias)
    : weight_(weights.load({.name = "weight",
                            .shape = {options.experts, options.hidden},
                            .use = WeightUse::matrix,
                            .keeps_format = true})),
      bias_(options.bias ? load_bias(weights, "bias", options.experts) : Tensor()),
      choice_bias_(std::move(choice_bias)),
      routing_(options.routing) {}

Routes Router::operator()(const Tensor& x) const {
  const Tensor logits = linear(x, weight_, bias_);
  Routes routes = route(logits, choice_bias_, routing_);
  if (BalanceLosses* balance = BalanceLosses::current())
    balance->losses.push_back(balance_loss(logits, routes.experts, routing_.scoring));
  return routes;
}

Experts::Experts(const Weights& weights, const MixtureOptions& options) {
  layers_ = {.gate = load_stack(weights / "gate_proj", options, options.hidden, options.intermediate, columns_[0]),
             .up = load_stack(weights / "up_proj", options, options.hidden, options.intermediate, columns_[1]),
             .down = load_stack(weights / "down_proj", options, options.intermediate, options.hidden, columns_[2]),
             .attributes = {.count = options.experts, .activation = options.activation, .clamp = options.clamp}};
}

Tensor Experts::with_ordered_inputs(const Tensor& x, const Routes& routes) const {
  const int64_t tokens = x.size(0);
  const int64_t chosen = routes.experts.size(1);
  const Tensor choices = contiguous(routes.experts).reshape({tokens * chosen});
  const auto through = [&](const Tensor& rows, const StackedLinear& stack, const Tensor& columns) {
    const Tensor ordered = columns.defined() ? take_along(rows, take(columns, choices)) : rows;
    return grouped_linear(ordered, choices, stack, layers_.attributes.count);
  };
  const Tensor copies =
      contiguous(x.unsqueeze(1).broadcast_to({tokens, chosen, x.size(1)})).reshape({tokens * chosen, x.size(1)});
  const Tensor gate = through(copies, layers_.gate, columns_[0]);
  const Tensor up = through(copies, layers_.up, columns_[1]);
  const Tensor each = through(activate(gate, layers_.attributes.activation, up), layers_.down, columns_[2]);
  return sum(each.reshape({tokens, chosen, x.size(1)}) * routes.weights.unsqueeze(2), 1).reshape(x.shape());
}

Tensor Experts::operator()(const Tensor& x, const Routes& routes, const Tensor& residual) const {
  Backend& home = layers_.gate.weight.backend();
  if (&home == &x.backend() && std::ranges::any_of(columns_, &Tensor::defined)) {
    const Tensor y = with_ordered_inputs(x, routes);
    return residual.defined() ? y + residual : y;
  }
  if (&home == &x.backend()) return expert_mlp({.x = x, .routes = routes, .residual = residual, .layers = layers_});
  const Tensor y = beside(layers_.gate.weight, x, [&](const Tensor& there) {
    return (*this)(there, {transfer(contiguous(routes.experts), home), transfer(contiguous(routes.weights), home)});
  });
  return residual.defined() ? y + residual : y;
}

MixtureOfExperts::MixtureOfExperts(const Weights& weights, const MixtureOptions& options)
    : router_(weights / options.router, options, load_choice_bias(weights, options)),
      experts_(weights / "experts", options) {
  if (options.shared_intermediate == 0) return;
  shared_.emplace(weights / options.shared, MlpOptions{.hidden = options.hidden,
                                                       .intermediate = options.shared_intermediate,
                                                       .activation = options.activation});
  if (!options.shared_gate.empty()) {
    shared_gate_.emplace(weights / options.shared_gate, LinearOptions{.in = options.hidden, .out = 1});
  }
}

Tensor MixtureOfExperts::operator()(const Tensor& x, const Batch& batch) const {
  Tensor shared = shared_ ? (*shared_)(x, batch) : Tensor();
  if (shared_gate_) shared = shared / (1 + exp(-(*shared_gate_)(x, batch)));
  return experts_(x, router_(x), shared);
}

}  // namespace treadle
