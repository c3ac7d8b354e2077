#include "treadle/compress/script.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "treadle/core/autograd.h"
#include "treadle/core/recording.h"

namespace treadle::compress {
namespace {

/// The tape is on in both directions, since it expands the fused ops in which a matrix's input would stay hidden.
std::vector<Step> record_steps(const LazyModel& model, const train::Pack& pack, Direction direction) {
  const auto on_backend = [&](const std::vector<int32_t>& values) {
    return Tensor::from(values, {std::ssize(values)}, model.backend());
  };
  const Batch batch = {.tokens = on_backend(pack.tokens),
                       .positions = on_backend(pack.positions),
                       .sequence_starts = on_backend(pack.sequence_starts)};
  const Tensor targets = on_backend(pack.targets);
  Recording recording(model.backend());
  const Tensor loss = model.model().loss(batch, targets, {.recompute = direction == Direction::backward}).cross_entropy;
  if (direction == Direction::backward) {
    std::vector<Tensor> tables;
    for (const Matrix& matrix : model.matrices()) {
      if (is_parameter(matrix.stand_in)) tables.push_back(matrix.stand_in);
    }
    gradients(loss, tables);
  }
  return std::move(recording.steps);
}

/// Is shown the nodes in order, and says which use each is.
class UseFinder {
 public:
  UseFinder(const LazyModel& model, Direction direction) : model_(model), direction_(direction) {}

  std::optional<Use> operator()(const Node& node) {
    const std::string_view op = node.op->name;
    if (const Matrix* matrix = multiplier_of(model_, node)) {
      const Use& use = products_[matrix] = product(node, *matrix);
      if (direction_ == Direction::forward || op == "linear_cross_entropy") return use;
    } else if (op == "embedding" && model_.matrix_of(node.inputs[0]) != nullptr) {
      lookups_.push_back({.matrix = model_.matrix_of(node.inputs[0]), .choices = node.inputs[1]});
    } else if (op == "linear_input_gradient" || op == "grouped_input_gradient") {
      const auto found = products_.find(model_.matrix_of(node.inputs[op == "linear_input_gradient" ? 1 : 2]));
      if (found != products_.end()) return with_gradient(found->second, node);
    } else if (op == "sum_by_index") {
      const auto found = std::ranges::find_if(lookups_, [&](const Use& use) {
        return use.choices.storage() == node.inputs[1].storage() &&
               use.matrix->stand_in.shape() == node.outputs[0].shape();
      });
      if (found != lookups_.end()) return with_gradient(*found, node);
    }
    return std::nullopt;
  }

 private:
  static Use with_gradient(Use use, const Node& node) {
    use.gradient = node.inputs[0];
    return use;
  }

  Use product(const Node& node, const Matrix& matrix) const {
    Use use = {.matrix = &matrix, .leader = &matrix, .x = node.inputs[0]};
    if (node.op->name == "grouped_linear") {
      use.choices = node.inputs[1];
      use.layers = node.get<int64_t>();
    }
    for (const auto& [other, earlier] : products_) {
      if (earlier.x.storage() == use.x.storage() && earlier.x.offset() == use.x.offset() &&
          earlier.x.shape() == use.x.shape() && earlier.choices.storage() == use.choices.storage()) {
        use.leader = earlier.leader;
      }
    }
    return use;
  }

  const LazyModel& model_;
  Direction direction_;
  std::map<const Matrix*, Use> products_;  // the latest of each
  std::vector<Use> lookups_;
};

/// From the end: an action runs if something later reads what it writes, and the last reader of a value frees it.
void plan_lives(Script& script) {
  std::set<const Storage*> computed;
  for (const Action& action : script) {
    for (const Tensor& output : action.step.node.outputs) computed.insert(output.storage().get());
  }
  std::set<const Storage*> needed;
  const auto is_needed = [&](const Tensor& tensor) { return needed.contains(tensor.storage().get()); };
  for (auto action = script.rbegin(); action != script.rend(); ++action) {
    const Node& node = action->step.node;
    action->runs = std::ranges::any_of(node.outputs, is_needed) ||
                   std::ranges::any_of(node.op->writes, [&](int index) { return is_needed(node.inputs[index]); });
    std::vector<Tensor> touched;
    if (const std::optional<Use>& use = action->use) touched = {use->x, use->choices, use->gradient};
    if (action->runs) {
      touched.insert(touched.end(), node.inputs.begin(), node.inputs.end());
      touched.insert(touched.end(), node.outputs.begin(), node.outputs.end());
    }
    for (const Tensor& tensor : touched) {
      Storage* storage = tensor.storage().get();
      if (computed.contains(storage) && needed.insert(storage).second) action->frees.push_back(storage);
    }
  }
}

}  // namespace

const Matrix* multiplier_of(const LazyModel& model, const Node& node) {
  const std::string_view op = node.op->name;
  if (op == "grouped_linear") return model.matrix_of(node.inputs[2]);
  return op == "linear" || op == "linear_cross_entropy" ? model.matrix_of(node.inputs[1]) : nullptr;
}

Script record_script(const LazyModel& model, const train::Pack& pack, Direction direction) {
  Script script;
  UseFinder find_use(model, direction);
  int layer = no_layer;
  for (Step& step : record_steps(model, pack, direction)) {
    std::optional<Use> use = find_use(step.node);
    if (use) layer = use->matrix->layer;
    for (const Tensor& input : step.node.inputs) {
      if (const Matrix* matrix = model.matrix_of(input)) layer = matrix->layer;
    }
    script.push_back({.step = std::move(step), .layer = layer, .use = std::move(use)});
  }
  plan_lives(script);
  return script;
}

}  // namespace treadle::compress
