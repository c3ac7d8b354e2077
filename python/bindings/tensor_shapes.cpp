// Making, arranging, sorting and storing tensors.
#include <nanobind/stl/map.h>

#include "tensor.h"
#include "treadle/io/safetensors.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/ops/numerics.h"

namespace treadle::python {
namespace {

using Tensors = std::vector<Tensor>;
using Named = std::map<std::string, Tensor>;

Tensor cast_to(const Tensor& x, std::string_view dtype) { return cast(x, dtype_named(dtype)); }

Tensor filled(const Shape& shape, double value, std::string_view dtype, const std::string& device) {
  return full({shape, dtype_named(dtype)}, value, device_named(device));
}

Tensor stepped(double start, double stop, double step, std::string_view dtype, const std::string& device) {
  return arange(start, stop, step, dtype_named(dtype), device_named(device));
}

Tensor spaced(double first, double last, int64_t count, std::string_view dtype, const std::string& device) {
  return linspace(first, last, count, dtype_named(dtype), device_named(device));
}

Tensor identity(int64_t rows, int64_t columns, int64_t offset, std::string_view dtype, const std::string& device) {
  return eye(rows, columns, dtype_named(dtype), device_named(device), offset);
}

Tensor reshaped(const Tensor& x, const Shape& shape) { return reshape(x, shape); }
Tensor broadcast(const Tensor& x, const Shape& shape) { return x.broadcast_to(shape); }

Tensor padded(const Tensor& x, const std::vector<std::pair<int64_t, int64_t>>& widths, std::string_view mode,
              double value) {
  const int place = place_of("pad: mode", mode, {"constant", "edge", "reflect", "symmetric", "wrap"});
  return pad(x, widths, {static_cast<PadMode>(place), value});
}

Tensor taken(const Tensor& x, const Tensor& indices, int axis) { return take(x, indices, axis); }

Tensor scattered(const Tensor& x, const Tensor& indices, const TensorOrNumber& values, int axis, bool add) {
  return scatter(x, indices, operand(values), axis, add ? Combine::add : Combine::replace);
}

Tensors top(const Tensor& x, int64_t count, int axis, bool descending) {
  const auto [values, indices] = top_k(x, count, axis, descending ? SortOrder::descending : SortOrder::ascending);
  return {values, indices};
}

Tensor sorted(const Tensor& x, int axis, bool descending, bool indices) {
  const SortOrder order = descending ? SortOrder::descending : SortOrder::ascending;
  return indices ? argsort(x, axis, order) : sort(x, axis, order);
}

Tensors distinct(const Tensor& x) {
  const auto [values, first, inverse, counts] = unique(x);
  return {values, first, inverse, counts};
}

void write_tensors(const std::filesystem::path& path, const Named& tensors) {
  std::vector<OutgoingTensor> outgoing;
  for (const auto& [name, x] : tensors) outgoing.push_back(OutgoingTensor::of(name, contiguous(x.detach())));
  write_safetensors(path, outgoing);
}

Named read_tensors(const std::filesystem::path& path, const std::string& device) {
  const SafetensorsFile file(path);
  Named tensors;
  for (const TensorEntry& entry : file.tensors()) tensors[entry.name] = entry.tensor().to(device_named(device));
  return tensors;
}

}  // namespace

void bind_tensor_shapes(nb::module_& module) {
  module.def("cast", &cast_to, Computes());
  module.def("full", &filled, Computes());
  module.def("arange", &stepped, Computes());
  module.def("linspace", &spaced, Computes());
  module.def("eye", &identity, Computes());
  module.def("reshape", &reshaped, Computes());
  module.def("broadcast_to", &broadcast, Computes());
  module.def("permute", &permute, Computes());
  module.def("swap_dimensions", &Tensor::transpose, Computes());
  module.def("move_dimension", &move_dimension, Computes());
  module.def("concatenate", &concatenate, Computes());
  module.def("stack", &stack, Computes());
  module.def("pad", &padded, Computes());
  module.def("take", &taken, Computes());
  module.def("gather", &gather, Computes());
  module.def("scatter", &scattered, Computes());
  module.def("top_k", &top, Computes());
  module.def("sort", &sorted, Computes());
  module.def("unique", &distinct, Computes());
  module.def("write_tensors", &write_tensors, Computes());
  module.def("read_tensors", &read_tensors, Computes());
}

}  // namespace treadle::python
