#include "treadle/models/published.h"

#include <memory>
#include <numeric>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"

namespace treadle {
namespace {

constexpr std::string_view stacked_gate = ".experts.gate_proj.weight";

std::vector<int64_t> indices(RowRange range) {
  std::vector<int64_t> values(range.end - range.begin);
  std::iota(values.begin(), values.end(), range.begin);
  return values;
}

void place(const PlacedTensor& part, std::vector<float>& whole) {
  const std::vector<float> values = part.tensor.values();
  const float* next = values.data();
  for (int64_t i = 0; i < part.sizes[0]; ++i) {
    for (int64_t j = 0; j < part.sizes[1]; ++j) {
      float* row = whole.data() + part.first + i * part.strides[0] + j * part.strides[1];
      for (int64_t k = 0; k < part.sizes[2]; ++k) row[k * part.strides[2]] = *next++;
    }
  }
}

/// A stack is computed once, and let go when all of its parts have been taken.
std::vector<PlannedTensor> unstack(const PlannedTensor& stack, int64_t count) {
  struct Held {
    std::vector<float> values;
    int64_t taken = 0;
  };
  const auto held = std::make_shared<Held>();
  const Shape shape = {stack.shape[0] / count, stack.shape[1]};
  std::vector<PlannedTensor> parts;
  for (int64_t index = 0; index < count; ++index) {
    const auto values = [=, size = element_count(shape)] {
      if (held->values.empty()) held->values = stack.values();
      std::vector<float> own(held->values.begin() + index * size, held->values.begin() + (index + 1) * size);
      if (++held->taken == count) *held = Held();
      return own;
    };
    parts.push_back({.shape = shape, .dtype = stack.dtype, .values = values});
  }
  return parts;
}

struct ExpertStacks {
  ExpertStacks(TensorPlan& plan, const std::string& stem)
      : gate(take_tensor(plan, stem + std::string(stacked_gate))),
        up(take_tensor(plan, stem + ".experts.up_proj.weight")),
        down(take_tensor(plan, stem + ".experts.down_proj.weight")),
        count(gate.shape[0] / down.shape[1]) {}

  PlannedTensor gate;
  PlannedTensor up;
  PlannedTensor down;
  int64_t count;
};

}  // namespace

PublishedLinear published_linear(const ModelConfig& config, const WeightRequest& request) {
  PublishedLinear linear = {.module = request.name.substr(0, request.name.rfind('.')),
                            .out = request.shape[0],
                            .rows = indices(request.rows.value_or(RowRange{0, request.shape[0]})),
                            .columns = indices({0, request.shape[1]})};
  if (const auto& correct = find_architecture(config).published.linear) correct(config, linear);
  return linear;
}

TensorPlan published_tensors(const ModelConfig& config, TensorPlan plan) {
  const PublishedForm& form = find_architecture(config).published;
  if (form.tensors) form.tensors(config, plan);
  separate_experts(plan, {"gate_proj", "up_proj", "down_proj"});
  TensorPlan named;
  for (auto& [name, tensor] : plan) named[name.starts_with("lm_head.") ? name : form.prefix + name] = std::move(tensor);
  return named;
}

PlannedTensor assemble(const Shape& shape, std::vector<PlacedTensor> parts) {
  const DType dtype = parts.front().tensor.dtype;
  return {.shape = shape, .dtype = dtype, .values = [shape, parts = std::move(parts)] {
            std::vector<float> whole(element_count(shape));
            for (const PlacedTensor& part : parts) place(part, whole);
            return whole;
          }};
}

PlannedTensor stack_pairs(const PlannedTensor& upper, const PlannedTensor& lower, int64_t groups) {
  const int64_t size = element_count(upper.shape) / groups;
  return assemble({groups, 2 * upper.shape[0] / groups, upper.shape[1]},
                  {{upper, {1, groups, size}, {0, 2 * size, 1}}, {lower, {1, groups, size}, {0, 2 * size, 1}, size}});
}

PlannedTensor take_tensor(TensorPlan& plan, const std::string& name) {
  auto node = plan.extract(name);
  if (node.empty()) fail(ErrorKind::invalid_argument, "The model has no tensor {} to save.", name);
  return std::move(node.mapped());
}

std::vector<std::string> stems_of(const TensorPlan& plan, std::string_view ending) {
  std::vector<std::string> stems;
  for (const auto& [name, tensor] : plan) {
    if (name.ends_with(ending)) stems.push_back(name.substr(0, name.size() - ending.size()));
  }
  return stems;
}

void rename_tensors(TensorPlan& plan, std::string_view part, std::string_view replacement) {
  for (auto& [old, tensor] : std::exchange(plan, {})) {
    std::string name = old;
    if (const size_t found = name.find(part); found != std::string::npos) name.replace(found, part.size(), replacement);
    plan[name] = std::move(tensor);
  }
}

void subtract_one(PlannedTensor& tensor) {
  tensor.values = [sums = tensor.values] {
    std::vector<float> values = sums();
    for (float& value : values) value -= 1;
    return values;
  };
}

void separate_experts(TensorPlan& plan, const std::array<std::string_view, 3>& names) {
  for (const std::string& stem : stems_of(plan, stacked_gate)) {
    const ExpertStacks stacks(plan, stem);
    for (const auto& [name, stack] :
         {std::pair{names[0], &stacks.gate}, {names[1], &stacks.up}, {names[2], &stacks.down}}) {
      int64_t expert = 0;
      for (PlannedTensor& part : unstack(*stack, stacks.count)) {
        plan[formatted("{}.experts.{}.{}.weight", stem, expert++, name)] = std::move(part);
      }
    }
  }
}

void fuse_experts(TensorPlan& plan) {
  for (const std::string& stem : stems_of(plan, stacked_gate)) {
    ExpertStacks stacks(plan, stem);
    stacks.down.shape = {stacks.count, stacks.gate.shape[1], stacks.down.shape[1]};
    plan[stem + ".experts.gate_up_proj"] = stack_pairs(stacks.gate, stacks.up, stacks.count);
    plan[stem + ".experts.down_proj"] = std::move(stacks.down);
  }
}

}  // namespace treadle
