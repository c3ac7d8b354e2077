#include "treadle/ops/fusion/projections.h"

#include <algorithm>
#include <utility>

#include "treadle/ops/fusion/step_index.h"
#include "treadle/ops/linalg/projection.h"

namespace treadle {
namespace {

/// Neighbouring steps, and the projection that does their work. Only neighbours are joined, so nothing is reordered.
struct Match {
  size_t end;  // the step after the last
  Projection projection;
  std::vector<Tensor> outputs;
};

class Matcher : StepIndex {
 public:
  using StepIndex::StepIndex;

  /// The longest match that starts at `begin`.
  std::optional<Match> match(size_t begin) const {
    const Node* norm = node_at(begin, "norm");
    const size_t first = norm != nullptr ? begin + 1 : begin;
    if (node_at(first, "linear") == nullptr) return std::nullopt;
    Match match{.end = first, .projection = {.x = node_at(first, "linear")->inputs[0]}};
    take_linears(match);
    if (norm != nullptr && !take_norm(match, *norm)) return std::nullopt;
    take_activation(match);
    take_residual(match);
    return match;
  }

 private:
  static bool reads_result(const Match& match, const Node& node) {
    return std::ranges::any_of(node.inputs, [&](const Tensor& input) {
      return std::ranges::find(match.outputs, input.storage(), &Tensor::storage) != match.outputs.end();
    });
  }

  void take_linears(Match& match) const {
    for (; const Node* linear = node_at(match.end, "linear"); ++match.end) {
      if (!same_view(linear->inputs[0], match.projection.x) || reads_result(match, *linear)) return;
      match.projection.matrices.push_back(Projection::of(*linear).matrices[0]);
      match.outputs.push_back(linear->outputs[0]);
    }
  }

  bool take_norm(Match& match, const Node& norm) const {
    if (!consumes(match.projection.x, norm.outputs[0], match.outputs.size())) return false;
    match.projection.x = norm.inputs[0];
    match.projection.norm = norm.get<NormAttributes>();
    match.projection.norm_weight = norm.inputs[1];
    match.projection.norm_bias = norm.inputs[2];
    return true;
  }

  void take_activation(Match& match) const {
    const Node* activation = node_at(match.end, "activation");
    if (activation == nullptr || match.outputs.size() != (activation->inputs[1].defined() ? 2U : 1U)) return;
    for (size_t i = 0; i < match.outputs.size(); ++i) {
      if (!consumes(activation->inputs[i], match.outputs[i])) return;
    }
    match.projection.activation = activation->get<Activation>();
    match.outputs = activation->outputs;
    ++match.end;
  }

  void take_residual(Match& match) const {
    const Node* add = node_at(match.end, "add");
    if (add == nullptr || match.outputs.size() != 1) return;
    for (const int side : {0, 1}) {
      const Tensor& other = add->inputs[1 - side];
      if (consumes(add->inputs[side], match.outputs[0]) && other.shape() == match.outputs[0].shape()) {
        match.projection.residual = other;
        match.outputs = add->outputs;
        ++match.end;
        return;
      }
    }
  }
};

/// An adapter's step follows each linear layer. Those of one input wait, so that the layers become neighbours.
void defer_adapters(std::vector<Step>& steps) {
  const auto can_pass = [](const Node& linear, const Node& adapter) {
    return linear.op->name == "linear" && adapter.op->name == "low_rank" &&
           same_view(linear.inputs[0], adapter.inputs[1]) &&
           std::ranges::count(linear.inputs, adapter.outputs[0].storage(), &Tensor::storage) == 0;
  };
  for (size_t next = 1; next < steps.size(); ++next) {
    for (size_t at = next; at > 0 && can_pass(steps[at].node, steps[at - 1].node); --at)
      std::swap(steps[at], steps[at - 1]);
  }
}

}  // namespace

void fuse_projections(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  defer_adapters(steps);
  const Matcher matcher(steps, kept);
  std::vector<Step> fused;
  for (size_t at = 0; at < steps.size();) {
    Step joined;
    const std::optional<Match> match = matcher.match(at);
    if (match && match->end > at + 1) {
      joined = {.node = match->projection.node(), .scope = steps[match->end - 1].scope};
      joined.node.outputs = match->outputs;
      joined.kernel = backend.prepare(joined.node);
    }
    if (joined.kernel) {
      fused.push_back(std::move(joined));
      at = match->end;
    } else {
      fused.push_back(std::move(steps[at++]));
    }
  }
  steps = std::move(fused);
}

}  // namespace treadle
