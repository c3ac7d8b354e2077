#include "treadle/ops/fusion/mixtures.h"

#include <utility>

#include "treadle/ops/architecture/mixture.h"
#include "treadle/ops/fusion/step_index.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {
namespace {

/// The steps from `first` to `last`, and the mixture that does their work.
struct Match {
  size_t first;
  size_t last;
  Mixture mixture;
};

std::optional<Match> match_at(size_t first, const StepIndex& index) {
  const Node* router = index.node_at(first, "linear");
  const Node* routing = index.node_at(first + 1, "route");
  const Node* experts = index.node_at(first + 2, "expert_mlp");
  if (router == nullptr || routing == nullptr || experts == nullptr) return std::nullopt;
  const ExpertMlp parts = ExpertMlp::of(*experts);
  if (!same_view(router->inputs[0], parts.x) || router->outputs[0].size(1) != parts.layers.attributes.count ||
      !index.consumes(routing->inputs[0], router->outputs[0]) ||
      !index.consumes(parts.routes.experts, routing->outputs[0]) ||
      !index.consumes(parts.routes.weights, routing->outputs[1])) {
    return std::nullopt;
  }
  return Match{first,
               first + 2,
               {.x = parts.x,
                .router = {router->inputs[1], router->inputs[2]},
                .choice_bias = routing->inputs[1],
                .routing = routing->get<RoutingAttributes>(),
                .residual = parts.residual,
                .layers = parts.layers}};
}

void take_norm(Match& match, const StepIndex& index) {
  const Node* norm = match.first > 0 ? index.node_at(match.first - 1, "norm") : nullptr;
  if (norm == nullptr || norm->get<NormAttributes>().centered || norm->inputs[2].defined()) return;
  if (!index.consumes(match.mixture.x, norm->outputs[0], 2)) return;
  match.mixture.x = norm->inputs[0];
  match.mixture.norm_weight = norm->inputs[1];
  match.mixture.epsilon = norm->get<NormAttributes>().epsilon;
  --match.first;
}

void take_residual(Match& match, const Tensor& result, const StepIndex& index) {
  const Node* add = index.node_at(match.last + 1, "add");
  if (add == nullptr || match.mixture.residual.defined()) return;
  for (const int side : {0, 1}) {
    if (!index.consumes(add->inputs[side], result) || add->inputs[1 - side].shape() != result.shape()) continue;
    match.mixture.residual = add->inputs[1 - side];
    ++match.last;
    return;
  }
}

}  // namespace

void fuse_mixtures(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  const StepIndex index(steps, kept);
  for (size_t at = 0; at < steps.size(); ++at) {
    std::optional<Match> match = match_at(at, index);
    if (!match) continue;
    take_norm(*match, index);
    take_residual(*match, steps[match->last].node.outputs[0], index);
    if (join_steps(steps, match->first, match->last, match->mixture.node(), backend)) at = match->first;
  }
}

}  // namespace treadle
