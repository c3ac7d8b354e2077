#include "treadle/models/trained_weights.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"

namespace treadle {
namespace {

std::string with_rows(const std::string& name, const std::optional<RowRange>& rows) {
  return rows ? formatted("{}[{}:{}]", name, rows->begin, rows->end) : name;
}

/// Loads host data, unless the list has that name already: the layers of one fused module share a `lora_A`.
Tensor add_parameter(std::vector<ModelParameter>& list, ModelParameter parameter, Backend& backend,
                     bool learned = true) {
  parameter.name = with_rows(parameter.whole, parameter.rows);
  if (const auto found = std::ranges::find(list, parameter.name, &ModelParameter::name); found != list.end()) {
    return found->tensor;
  }
  parameter.tensor = backend.load_weight(parameter.tensor, {.use = WeightUse::values});
  if (learned) parameter.tensor = make_parameter(parameter.tensor);
  return list.emplace_back(std::move(parameter)).tensor;
}

}  // namespace

Tensor TrainedWeights::load(const WeightRequest& request) {
  shapes_[request.name] = request.shape;
  return add_parameter(loaded_, {.tensor = read(request), .whole = request.name, .rows = request.rows}, backend_,
                       request.learned);
}

std::vector<ModelParameter> TrainedWeights::parameters() const {
  std::vector<ModelParameter> learned = loaded_;
  std::erase_if(learned, [](const ModelParameter& one) { return !one.tensor.requires_gradient(); });
  return learned;
}

TensorPlan TrainedWeights::plan() const {
  std::map<std::string, std::vector<PlacedTensor>> parts;
  for (const ModelParameter& part : loaded_) {
    const int64_t count = part.tensor.count();
    parts[part.whole].push_back({.tensor = {.values = [tensor = part.tensor] { return tensor.read<float>(); }},
                                 .sizes = {1, 1, count},
                                 .strides = {0, 0, 1},
                                 .first = part.rows ? part.rows->begin * (count / part.tensor.size(0)) : 0});
  }
  TensorPlan plan;
  for (const auto& [name, shape] : shapes_) plan[name] = assemble(shape, parts.at(name));
  return plan;
}

Adapter TrainedAdapter::current() const {
  Adapter adapter = start;
  for (auto& [key, module] : adapter.modules) {
    for (Tensor* matrix : {&module.term.down, &module.term.up}) *matrix = Tensor::on_host({matrix->shape()});
  }
  for (const auto& [linear, term] : layers) {
    const LowRank& whole = adapter.modules.at(linear.module).term;
    const auto rank = static_cast<size_t>(term.down.size(0));
    const size_t in = linear.columns.size();
    const std::vector<float> down = term.down.read<float>();
    const std::vector<float> up = term.up.read<float>();
    auto* whole_down = reinterpret_cast<float*>(whole.down.host_data());
    auto* whole_up = reinterpret_cast<float*>(whole.up.host_data());
    for (size_t i = 0; i < down.size(); ++i) whole_down[i / in * in + linear.columns[i % in]] = down[i];
    for (size_t i = 0; i < up.size(); ++i) whole_up[linear.rows[i / rank] * rank + i % rank] = up[i];
  }
  return adapter;
}

std::vector<LowRank> LoraWeights::adapt(const WeightRequest& request, const Tensor& weight) {
  const PublishedLinear linear = published_linear(checkpoint_.config, request);
  LowRank term = adapter_.start.term_for(linear);
  if (!term.down.defined()) return {};
  std::optional<RowRange> rows;
  if (std::ssize(linear.rows) < linear.out) rows = RowRange{linear.rows.front(), linear.rows.back() + 1};
  std::vector<ModelParameter>& list = adapter_.parameters;
  term.down = add_parameter(list, {.tensor = term.down, .whole = linear.module + ".lora_A.weight"}, weight.backend());
  term.up = add_parameter(list, {.tensor = term.up, .whole = linear.module + ".lora_B.weight", .rows = rows},
                          weight.backend());
  adapter_.layers.push_back({linear, term});
  return {term};
}

}  // namespace treadle
