#include "treadle/backends/webgpu/kernel.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr size_t most_dimensions = 8;  // of a walk, each a size and three strides

/// From its first byte to its last.
int64_t extent_of(const Tensor& tensor) {
  if (!tensor.defined() || tensor.count() == 0) return 0;
  int64_t last = 0;
  for (int i = 0; i < tensor.rank(); ++i) last += (tensor.size(i) - 1) * tensor.strides()[i];
  return byte_size(tensor.dtype(), last + 1);
}

Dispatch::Binding whole(const std::string& name, const Tensor& tensor, std::string_view type) {
  return {name, type, tensor, static_cast<int64_t>(tensor.offset()), extent_of(tensor)};
}

}  // namespace

Dispatch::Dispatch(std::string_view shader, int threads) : shader_(shader), threads_(threads) {
  constant("THREADS", threads).number("groups", 0).number("groups_across", 0);
}

Dispatch& Dispatch::tensor(const std::string& name, const Tensor& tensor, std::string_view type) {
  if (type.empty()) type = tensor.dtype() == DType::i32 ? "i32" : "f32";
  return bind(whole(name, tensor, type), type.starts_with("vec4") ? 16 : 4);
}

Dispatch& Dispatch::bytes(const std::string& name, const Tensor& tensor, std::string_view type) {
  return bind(whole(name, tensor, type), 1);
}

// Storages and the pieces of a buffer start at multiples of the alignment, so the rest is known before they have
// memory.
Dispatch& Dispatch::bind(Binding binding, int64_t element_bytes) {
  const int64_t skipped = binding.read_only ? 0 : binding.offset % Properties::binding_alignment;
  number(binding.name + "_at", skipped / element_bytes).number("has_" + binding.name, binding.tensor.defined());
  binding.offset -= skipped;
  if (binding.bytes > 0) binding.bytes += skipped;
  bindings_.push_back(std::move(binding));
  return *this;
}

Dispatch& Dispatch::parameter(const std::string& name, std::string_view type, uint32_t bits) {
  members_.append(name).append(": ").append(type).append(", ");
  words_.push_back(bits);
  are_real_.push_back(type == "f32");
  return *this;
}

Dispatch& Dispatch::number(const std::string& name, int64_t value) {
  if (value < 0 || value > UINT32_MAX) {
    fail(ErrorKind::limit, "webgpu: {} of the shader {} is {}, which 32 bits do not hold.", name, shader_, value);
  }
  return parameter(name, "u32", static_cast<uint32_t>(value));
}

Dispatch& Dispatch::real(const std::string& name, float value) {
  return parameter(name, "f32", std::bit_cast<uint32_t>(value));
}

Dispatch& Dispatch::constant(const std::string& name, int64_t value) {
  constants_.emplace_back(name, value);
  return *this;
}

Dispatch& Dispatch::fault(const std::string& name, std::string pattern) {
  faults_.emplace_back(words_.size(), std::move(pattern));
  return number(name, 0);
}

// From the innermost dimension, joining those that follow each other in every set of strides.
Dispatch& Dispatch::walk(const Shape& shape, const std::vector<Shape>& strides) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    uint32_t* inner = walk_.empty() ? nullptr : &walk_[walk_.size() - 4];
    bool joins = inner != nullptr;
    for (size_t i = 0; joins && i < strides.size(); ++i) joins = strides[i][axis] == int64_t{inner[0]} * inner[i + 1];
    if (joins) {
      inner[0] *= static_cast<uint32_t>(shape[axis]);
      continue;
    }
    walk_.push_back(static_cast<uint32_t>(shape[axis]));
    for (size_t i = 0; i < 3; ++i) walk_.push_back(i < strides.size() ? static_cast<uint32_t>(strides[i][axis]) : 0);
  }
  const auto rank = std::ssize(walk_) / 4;
  if (walk_.size() > 4 * most_dimensions) {
    fail(ErrorKind::unsupported, "webgpu: {} has more than {} strided dimensions.", to_string(shape), most_dimensions);
  }
  walk_.resize(4 * most_dimensions);
  return number("rank", rank).number("count", element_count(shape));
}

Dispatch& Dispatch::lines(const std::vector<Tensor>& tensors) {
  std::vector<Shape> strides;
  for (size_t i = 0; i < 3; ++i) {
    number(formatted("step{}", i), i < tensors.size() ? tensors[i].strides().back() : 0);
    if (i < tensors.size()) strides.push_back(tensors[i].strides());
  }
  const Shape& shape = tensors[0].shape();
  return number("length", shape.back()).walk({shape.begin(), shape.end() - 1}, strides);
}

Dispatch& Dispatch::groups(int64_t count) {
  if (count > UINT32_MAX / threads_) fail(ErrorKind::limit, "webgpu: the shader {} gets too many values.", shader_);
  groups_ = count;
  return *this;
}

void Kernel::add(const Dispatch& dispatch) {
  if (dispatch.groups_ == 0) return;
  for (const Dispatch::Binding& binding : dispatch.bindings_) {
    if (binding.bytes <= properties_.binding_bytes) continue;
    fail(ErrorKind::limit, "webgpu: the shader {} needs {} of {} at once, but this adapter binds at most {}.",
         dispatch.shader_, readable_bytes(binding.bytes), to_string(binding.tensor),
         readable_bytes(properties_.binding_bytes));
  }
  Dispatch& added = dispatches_.emplace_back(dispatch).constant("CUTS_LOOPS", properties_.cuts_loops);
  if (!properties_.cuts_loops) return;
  added.fault("cut_short", formatted("webgpu: the shader {} has more work for one thread than this software adapter "
                                     "does. Use --device cpu.",
                                     dispatch.shader_));
}

Tensor Kernel::add_workspace(TensorSpec spec) {
  return workspaces.emplace_back(Tensor::unplaced(std::move(spec), backend_));
}

Tensor Kernel::dense(const Tensor& tensor, size_t alignment) {
  if (!tensor.defined() || (tensor.is_contiguous() && tensor.offset() % alignment == 0)) return tensor;
  Tensor copy = add_workspace({tensor.shape(), tensor.dtype()});
  add_copy(*this, tensor, copy);
  return copy;
}

bool is_plain(const Node& node) {
  return std::ranges::all_of(node.inputs, [](const Tensor& x) { return !x.defined() || x.layout() == Layout::plain; });
}

}  // namespace treadle::webgpu
