#include "treadle/ops/fusion/attention.h"

#include <algorithm>
#include <utility>

#include "treadle/ops/attention/write_and_attend.h"
#include "treadle/ops/fusion/step_context.h"
#include "treadle/ops/fusion/step_index.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle {
namespace {

/// Whether `node` writes the cache that `parts` attends to. If so, `parts` takes over its work.
bool take_write(WriteAndAttend& parts, const Node& node, const StepIndex& index) {
  const std::vector<Tensor>& in = node.inputs;
  if (node.op->name == "rope_write_cache") {
    if (!index.consumes(parts.x.query, node.outputs[0]) || !same_view(in[3], parts.sequences.positions)) return false;
    parts.x = {in[0], in[1], in[2]};
    parts.frequencies = in[4];
    parts.rope = node.get<RopeAttributes>();
  } else if (node.op->name == "write_cache") {
    parts.x = {parts.x.query, in[0], in[1]};
  } else {
    return false;
  }
  parts.slots = in.end()[-3];
  return parts.cache.values.defined() && same_view(in.end()[-2], parts.cache.keys) &&
         same_view(in.back(), parts.cache.values) && parts.slots.size(0) == parts.x.query.size(0);
}

bool take_norm(WriteAndAttend& parts, const Node* norm, const StepIndex& index) {
  if (norm == nullptr || norm->get<NormAttributes>().centered || norm->inputs[2].defined()) return false;
  const std::array heads = {&parts.x.query, &parts.x.key, &parts.x.value};
  for (size_t i = 0; i < heads.size(); ++i) {
    if (parts.norms[i].weight.defined() || !index.consumes(*heads[i], norm->outputs[0])) continue;
    *heads[i] = norm->inputs[0];
    parts.norms[i] = {norm->inputs[1], norm->get<NormAttributes>().epsilon};
    return true;
  }
  return false;
}

bool is_settled(const WriteAndAttend& parts, std::span<const Step> before) {
  const auto& [positions, starts, pages] = parts.sequences;
  const auto& [query, key, value] = parts.norms;
  return are_settled({parts.cache.keys, parts.cache.values, positions, starts, pages, parts.slots, parts.frequencies,
                      query.weight, key.weight, value.weight},
                     before);
}

/// The matrices of the second step that has any, unless they are experts, of which only a few are read.
std::array<Tensor, 2> later_weights(std::span<const Step> steps) {
  bool is_second = false;
  for (const Step& step : steps) {
    std::vector<Tensor> matrices = step.node.inputs;
    std::erase_if(matrices, [](const Tensor& input) { return !input.defined() || input.layout() != Layout::matrix; });
    if (matrices.empty() || !std::exchange(is_second, true)) continue;
    if (step.node.op->name != "projection" && step.node.op->name != "linear") break;
    return {matrices[0], matrices.size() > 1 ? matrices[1] : Tensor()};
  }
  return {};
}

}  // namespace

void fuse_attention(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  const StepIndex index(steps, kept);
  for (size_t last = 1; last < steps.size(); ++last) {
    const Node* attention = index.node_at(last, "paged_attention");
    if (attention == nullptr) continue;
    WriteAndAttend parts = WriteAndAttend::of(*attention);
    size_t first = last - 1;
    if (!take_write(parts, steps[first].node, index)) continue;
    while (first > 0 && take_norm(parts, index.node_at(first - 1, "norm"), index)) --first;
    parts.settled = is_settled(parts, std::span(steps).first(first));
    parts.next_weight = first_matrix(std::span(steps).subspan(last));
    parts.later_weights = later_weights(std::span(steps).subspan(last));
    if (join_steps(steps, first, last, parts.node(), backend)) last = first;
  }
}

}  // namespace treadle
