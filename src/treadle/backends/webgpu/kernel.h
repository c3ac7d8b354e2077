// How a WebGPU kernel is written: a factory looks at a node, and describes dispatches of the shaders in shaders/.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/backends/webgpu/properties.h"
#include "treadle/core/backend.h"

namespace treadle::webgpu {

/// One run of shaders/NAME.wgsl, whose `fn run(group: u32, thread: u32)` finds declared what is added here: bindings
/// by their names, numbers as members of `p`, and constants. Only numbers may differ without another compilation.
class Dispatch {
 public:
  /// Some bytes of a tensor's storage, as an array of `type`. The first has the index `p.NAME_at`.
  struct Binding {
    std::string name;
    std::string_view type;
    Tensor tensor;  // if undefined, `p.has_NAME` is 0
    int64_t offset = 0;
    int64_t bytes = 0;
    bool read_only = false;  // only for a tensor whose buffer nothing else of the dispatch shares
  };

  explicit Dispatch(std::string_view shader, int threads = 64);

  /// A plain tensor of any strides, as an array of `type`: by default f32 or i32.
  Dispatch& tensor(const std::string& name, const Tensor& tensor, std::string_view type = "");
  /// The same for any dtype, as u32 or atomic<u32>, where `p.NAME_at` counts bytes.
  Dispatch& bytes(const std::string& name, const Tensor& tensor, std::string_view type = "u32");
  Dispatch& bind(Binding binding, int64_t element_bytes);

  Dispatch& number(const std::string& name, int64_t value);  // u32
  Dispatch& real(const std::string& name, float value);
  /// A u32 constant, which `#if` and `#for` also read.
  Dispatch& constant(const std::string& name, int64_t value);
  /// Compiles the numbers in, for a dispatch that a model repeats with each token. Not with a walk.
  Dispatch& fix_numbers(bool fixes) {
    fixes_numbers_ = fixes;
    return *this;
  }
  /// For `report(p.NAME, value, limit)` of fault.wgsl. The next wait throws `pattern`, with {0} and {1} filled in.
  Dispatch& fault(const std::string& name, std::string pattern);

  /// For `places_of(index)` of walk.wgsl: up to three sets of strides over one shape, whose size is `p.count`.
  Dispatch& walk(const Shape& shape, const std::vector<Shape>& strides);
  /// For `places_in(line, index)`: walks all but the last dimension of the first tensor, in the strides of each.
  Dispatch& lines(const std::vector<Tensor>& tensors);

  Dispatch& groups(int64_t count);
  /// Enough groups for so many threads.
  Dispatch& threads(int64_t count) { return groups(divide_up(count, threads_)); }

 private:
  friend class Executor;
  friend class Kernel;
  friend class Pipelines;

  Dispatch& parameter(const std::string& name, std::string_view type, uint32_t bits);

  std::string shader_;
  int threads_;
  int64_t groups_ = 0;
  bool fixes_numbers_ = false;
  std::vector<Binding> bindings_;
  std::vector<std::pair<std::string, int64_t>> constants_;
  std::string members_;  // of `p`, after the walk
  std::vector<uint32_t> words_;
  std::vector<bool> are_real_;
  std::vector<uint32_t> walk_;
  std::vector<std::pair<size_t, std::string>> faults_;  // the word that takes each message's code
};

class Kernel final : public treadle::Kernel {
 public:
  Kernel(Backend& backend, const Properties& properties) : backend_(backend), properties_(properties) {}

  Backend& backend() const { return backend_; }
  const Properties& properties() const { return properties_; }
  const std::vector<Dispatch>& dispatches() const { return dispatches_; }

  /// Each dispatch sees what those before it wrote. One without groups is dropped.
  void add(const Dispatch& dispatch);
  /// Scratch memory, not zeroed, which other steps use too.
  Tensor add_workspace(TensorSpec spec);
  /// The tensor itself if it is contiguous and starts at a multiple of `alignment` bytes; or else such a copy.
  Tensor dense(const Tensor& tensor, size_t alignment = 4);

 private:
  Backend& backend_;
  const Properties& properties_;
  std::vector<Dispatch> dispatches_;
};

/// Adds the dispatches that compute `node` and returns true, or declines its dtypes, strides or layouts.
using KernelFactory = bool (*)(const Node& node, Kernel& kernel);

/// Tries the op's factories from the newest to the oldest. Null where none takes the node.
std::unique_ptr<Kernel> find_kernel(const Node& node, Backend& backend, const Properties& properties);

/// Whether no input is repacked.
bool is_plain(const Node& node);

/// Adds a copy between two views of one shape, with a conversion if their plain dtypes differ.
void add_copy(Kernel& kernel, const Tensor& x, const Tensor& y);

}  // namespace treadle::webgpu
