#include "treadle/compress/folds.h"

#include <algorithm>

namespace treadle::compress {
namespace {

class FoldFinder {
 public:
  FoldFinder(const LazyModel& model, const Script& script) : model_(model) {
    for (const Action& action : script) {
      const Node& node = action.step.node;
      for (const Tensor& output : node.outputs) makers_[output.storage().get()] = &node;
      for (const Tensor& input : node.inputs) readers_[input.storage().get()].push_back(&node);
    }
  }

  std::optional<Fold> operator()(const Tensor& x) {
    const Node* maker = maker_of(x);
    const auto is_plain_product = [&](const Node* node) {
      return own_matrix(*node) != nullptr && node->inputs[0].shape() == x.shape() && node->inputs[0].is_contiguous();
    };
    if (maker == nullptr || !std::ranges::all_of(readers_of(x), is_plain_product)) return std::nullopt;
    if (maker->op->name == "norm") return into_norm(*maker);
    return maker->op->name == "activation" ? into_up(maker->inputs[1]) : std::nullopt;
  }

 private:
  const std::vector<const Node*>& readers_of(const Tensor& tensor) { return readers_[tensor.storage().get()]; }

  /// Null unless the tensor is a node's whole result.
  const Node* maker_of(const Tensor& tensor) {
    const Node* maker = makers_[tensor.storage().get()];
    return maker != nullptr && maker->outputs[0].shape() == tensor.shape() && tensor.is_contiguous() ? maker : nullptr;
  }

  /// The matrix that a node multiplies all its tokens with, if it is in the file as it is and nothing else reads it.
  const Matrix* own_matrix(const Node& node) {
    const Matrix* matrix = multiplier_of(model_, node);
    if (matrix == nullptr || node.op->name == "grouped_linear" || matrix->tensor.empty()) return nullptr;
    return readers_of(matrix->stand_in).size() == 1 ? matrix : nullptr;
  }

  std::optional<Fold> into_norm(const Node& norm) {
    Fold fold;
    for (const Tensor& vector : {norm.inputs[1], norm.inputs[2]}) {
      if (!vector.defined()) continue;
      const std::string* name = model_.vector_of(vector);
      if (name == nullptr || readers_of(vector).size() != 1) return std::nullopt;
      fold.vectors.push_back(*name);
    }
    return fold;
  }

  std::optional<Fold> into_up(const Tensor& up) {
    const Node* product = up.defined() && readers_of(up).size() == 1 ? maker_of(up) : nullptr;
    const Matrix* matrix = product != nullptr ? own_matrix(*product) : nullptr;
    if (matrix == nullptr || product->inputs[2].defined() || !model_.has_file_order(*matrix)) return std::nullopt;
    return Fold{.rows = matrix};
  }

  const LazyModel& model_;
  std::map<const Storage*, const Node*> makers_;
  std::map<const Storage*, std::vector<const Node*>> readers_;
};

}  // namespace

std::map<const Matrix*, Fold> find_folds(const LazyModel& model, const Script& script) {
  FoldFinder find(model, script);
  std::map<const Matrix*, Fold> folds;
  for (const Action& action : script) {
    if (!action.use || action.use->matrix != action.use->leader) continue;
    if (const std::optional<Fold> fold = find(action.use->x)) folds[action.use->leader] = *fold;
  }
  return folds;
}

}  // namespace treadle::compress
