#include "treadle/measure/timed_step.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/core/program.h"

namespace treadle {
namespace {

void append(std::string& list, std::string_view item) {
  if (!list.empty()) list += '+';
  list += item;
}

std::string describe_operands(const Node& node) {
  const Tensor* first = nullptr;
  std::string rows;  // of the weights, which share their columns
  int64_t columns = 0;
  std::vector<DType> seen;
  std::string formats;  // of the weights and the caches
  for (const Tensor& input : node.inputs) {
    if (!input.defined()) continue;
    if (first == nullptr) first = &input;
    if (input.layout() == Layout::matrix) {
      append(rows, std::to_string(input.size(0)));
      columns = input.size(1);
    }
    const bool is_activation =
        input.layout() == Layout::plain && (input.dtype() == DType::f32 || input.dtype() == DType::i32);
    if (is_activation || std::ranges::find(seen, input.dtype()) != seen.end()) continue;
    seen.push_back(input.dtype());
    append(formats, name(input.dtype()));
  }
  if (first == nullptr) return "";
  const std::string shape = rows.empty() ? to_string(first->shape()) : formatted("[{}, {}]", rows, columns);
  return formatted(" {} {}", shape, formats.empty() ? name(first->dtype()) : formats);
}

/// As the head in a step that ends no prompt. Its cost would count weights that are never read.
bool has_no_rows(const Node& node) {
  return !node.outputs.empty() && std::ranges::all_of(node.outputs, [](const Tensor& y) { return y.count() == 0; });
}

void add_calls(const ProgramRun& run, std::vector<KernelCall>& calls) {
  if (run.program == nullptr) return;
  for (size_t i = 0; i < run.step_ms.size(); ++i) {
    const auto& [node, kernel, scope] = run.program->steps()[i];
    if (has_no_rows(node)) continue;
    calls.push_back({.name = formatted("{}/{}{}", scope.step, node.op->name, describe_operands(node)),
                     .scope = scope,
                     .arithmetic = std::string(kernel->arithmetic),
                     .cost = cost_of(node),
                     .duration_ms = run.step_ms[i]});
  }
}

}  // namespace

TimedStep TimedStep::of(const StepReport& report) {
  TimedStep step{.tokens = report.tokens, .sequences = report.sequences, .duration_ms = report.duration_ms};
  add_calls(report.forward, step.calls);
  add_calls(report.sampling, step.calls);
  return step;
}

double TimedStep::kernel_ms() const {
  double total = 0;
  for (const KernelCall& call : calls) total += call.duration_ms;
  return total;
}

}  // namespace treadle
