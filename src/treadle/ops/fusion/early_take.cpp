#include "treadle/ops/fusion/early_take.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "treadle/ops/fusion/step_index.h"

namespace treadle {
namespace {

/// The inputs from whose row r alone an op computes its row r. None for any other op.
std::vector<size_t> row_inputs(const Node& node) {
  const std::string_view op = node.op->name;
  if (op == "projection") return {0, 3};
  if (op == "linear" || op == "norm") return {0};
  if (op == "activation" || op == "add") return {0, 1};
  return {};
}

/// Whether `node` works row by row, and only for the `later` steps, which end in the take and read it likewise.
bool can_narrow(const Node& node, std::span<const Step> later, const StepIndex& index) {
  const int64_t rows = later.back().node.inputs[0].size(0);
  const auto has_rows = [&](size_t at) {
    const Tensor& input = node.inputs[at];
    return !input.defined() || (input.rank() == 2 && input.size(0) == rows && input.is_contiguous());
  };
  const auto is_read_by_rows = [&](const Tensor& output) {
    size_t uses = 0;
    for (const Step& step : later) {
      for (const size_t at : &step == &later.back() ? std::vector<size_t>{0} : row_inputs(step.node))
        uses += same_view(step.node.inputs[at], output) ? 1 : 0;
    }
    return uses > 0 && index.consumes(output, output, uses);
  };
  const std::vector<size_t> inputs = row_inputs(node);
  return !inputs.empty() && std::ranges::all_of(inputs, has_rows) && std::ranges::all_of(node.outputs, is_read_by_rows);
}

/// Steps that do the work of a run and its take, for the taken rows alone.
class Narrowed {
 public:
  explicit Narrowed(std::span<const Step> run) : take_(run.back().node) {
    for (const Step& step : run.first(run.size() - 1)) {
      std::vector<Tensor> inputs = step.node.inputs;
      for (const size_t at : row_inputs(step.node)) inputs[at] = rows_of(inputs[at], step.scope);
      Node node = make_node(*step.node.op, std::move(inputs), step.node.attributes);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (same_view(step.node.outputs[i], take_.inputs[0])) node.outputs[i] = take_.outputs[0];
        known_.emplace_back(step.node.outputs[i], node.outputs[i]);
      }
      steps.push_back({.node = std::move(node), .scope = step.scope});
    }
  }

  std::vector<Step> steps;  // without kernels

 private:
  Tensor rows_of(const Tensor& whole, const ScopeName& scope) {
    if (!whole.defined()) return whole;
    for (const auto& [other, rows] : known_) {
      if (same_view(other, whole)) return rows;
    }
    steps.push_back({.node = make_node(*take_.op, {whole, take_.inputs[1]}, {}), .scope = scope});
    return known_.emplace_back(whole, steps.back().node.outputs[0]).second;
  }

  const Node& take_;
  std::vector<std::pair<Tensor, Tensor>> known_;  // a tensor, and its taken rows
};

bool takes_fewer_rows(const Node& node) {
  return node.op->name == "take" && node.inputs[0].rank() == 2 && node.inputs[1].rank() == 1 &&
         node.inputs[1].size(0) < node.inputs[0].size(0);
}

}  // namespace

void take_rows_early(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend) {
  for (size_t end = 1; end <= steps.size(); ++end) {
    if (!takes_fewer_rows(steps[end - 1].node)) continue;
    const StepIndex index(steps, kept);
    size_t first = end - 1;
    const auto run = [&] { return std::span<const Step>(steps).subspan(first, end - first); };
    while (first > 0 && can_narrow(steps[first - 1].node, run(), index)) --first;
    if (first == end - 1) continue;
    Narrowed narrowed(run());
    for (Step& step : narrowed.steps) step.kernel = backend.prepare(step.node);
    if (std::ranges::any_of(narrowed.steps, [](const Step& step) { return !step.kernel; })) continue;
    const auto at =
        steps.erase(steps.begin() + static_cast<ptrdiff_t>(first), steps.begin() + static_cast<ptrdiff_t>(end));
    steps.insert(at, std::move_iterator(narrowed.steps.begin()), std::move_iterator(narrowed.steps.end()));
    end = first + narrowed.steps.size();
  }
}

}  // namespace treadle
