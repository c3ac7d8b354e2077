// The inside of the gradient tape, for dispatch, the views and the backward pass.
#pragma once

#include <optional>
#include <unordered_map>

#include "treadle/core/autograd.h"

namespace treadle {
namespace tape {

/// Where a slice lies in its source.
struct Place {
  int dimension = 0;
  int64_t begin = 0;
};

/// One taped op or view. It owns the nodes of its inputs, and its outputs' nodes own it, so there are no cycles.
struct Entry {
  /// The gradient of an output that the pass did not reach is undefined.
  using Rule =
      std::function<std::vector<Tensor>(const std::vector<Tensor>& output_gradients, const std::vector<bool>& needed)>;

  std::string_view name;
  std::vector<std::shared_ptr<GradientNode>> sources;  // for each input; null where it is not taped
  Rule rule;                                           // holds what was saved; null once a pass has let go of it
  bool is_view = false;                                // saves nothing, so it serves any number of passes
  std::optional<Place> slice;                          // then the rule's result covers only that part of the source
  size_t outputs = 0;
  uint64_t time = 0;
};

}  // namespace tape

/// One taped value.
struct GradientNode {
  ~GradientNode();

  std::shared_ptr<tape::Entry> entry;  // null for a parameter
  size_t output = 0;
  TensorSpec spec;  // of its gradient
  std::shared_ptr<Backend> backend;
  uint64_t time = 0;
  Tensor sum;  // a parameter's `gradient_of`, once that is asked for
};

namespace tape {

/// Later than every node so far.
uint64_t now();
bool is_on();

/// Undoes a NoGradient while it lives, for a rule that tapes a computation of its own.
class Resumed {
 public:
  Resumed();

 private:
  NoGradient restores_;
};

/// All but integers and booleans do.
bool carries_gradient(DType dtype);

/// Gives a node to each output that carries a gradient.
std::vector<Tensor> record(Entry entry, std::vector<Tensor> outputs);
/// `view`, taped if `source` is. `undo` takes its gradient to the source's.
Tensor record_view(std::string_view name, const Tensor& source, Tensor view, std::function<Tensor(const Tensor&)> undo,
                   std::optional<Place> slice = {});

/// Each input's `Storage::version`.
std::vector<uint64_t> versions_of(const std::vector<Tensor>& tensors);
/// Like `with_gradient`, for an op that may have written to inputs since they had `input_versions`.
std::vector<Tensor> record_node(std::string_view name, Node node, std::vector<uint64_t> input_versions,
                                GradientRule rule);

/// Says that taped values were written to this memory, and that only a copy of it went on the tape. An op that reads
/// it with gradients on would lose their gradient, and fails.
void supersede(const Tensor& tensor);
/// Fails if `reader` may not read one of the tensors.
void check_reads(std::string_view reader, const std::vector<Tensor>& tensors);

/// The version that each storage had when an op first read it.
class Reads {
 public:
  /// Runs `body`, and notes what its ops read. With `earlier`, each must be as it was then.
  void watch(const std::function<void()>& body, const Reads* earlier = nullptr);
  void note(const Tensor& tensor);

 private:
  // The weak pointer keeps the address from being used again.
  std::unordered_map<const Storage*, std::pair<std::weak_ptr<Storage>, uint64_t>> versions_;
  const Reads* earlier_ = nullptr;
  Reads* outer_ = nullptr;
};

struct Pass {
  std::function<bool(const GradientNode&)> wants;
  /// `owned` says that nothing else has the gradient's memory.
  std::function<void(GradientNode& node, const Tensor& gradient, bool owned)> deliver;
  uint64_t since = 0;  // the pass stops at older nodes
  bool keep_tape = false;
};

/// Takes the gradients of `outputs`, where both are taped and defined, back to the nodes that `pass` wants.
void run(const std::vector<Tensor>& outputs, const std::vector<Tensor>& output_gradients, const Pass& pass);
/// Every node that a pass from `outputs` meets, the oldest first.
std::vector<std::shared_ptr<GradientNode>> reach(const std::vector<Tensor>& outputs, uint64_t since);

/// The ops that the tape itself needs. `core` has none, so `ops` lends them when it is linked.
struct Arithmetic {
  Tensor (*add)(const Tensor& a, const Tensor& b);
  Tensor (*copy)(const Tensor& x);
  Tensor (*concatenate)(const std::vector<Tensor>& parts, int dimension);
  /// Sums over the dimensions along which `spec` broadcasts to the gradient, and casts.
  Tensor (*reduce_to)(const Tensor& gradient, const TensorSpec& spec);
  /// target += values
  void (*accumulate)(const Tensor& target, const Tensor& values);
  void (*clear)(const Tensor& target);
  /// The gradient of a tensor of `shape` and `strides`, from that of its `as_strided` view.
  Tensor (*undo_strides)(const Tensor& gradient, const Shape& view_strides, int64_t first, const Shape& shape,
                         const Shape& strides);
};

bool lend_arithmetic(const Arithmetic& lent);
const Arithmetic& arithmetic();

Tensor dense(const Tensor& x);
/// One zero, broadcast.
Tensor zeros_view(const TensorSpec& spec, Backend& backend);
TensorSpec gradient_spec(const Tensor& x);

}  // namespace tape
}  // namespace treadle
