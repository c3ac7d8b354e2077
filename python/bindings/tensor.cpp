// The handle itself: devices, views, indices and gradients.
#include "tensor.h"

#include <algorithm>
#include <map>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/core/tape.h"
#include "treadle/devices/devices.h"
#include "treadle/ops/index/subscript.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::python {
namespace {

thread_local bool taping = true;
thread_local int depth = 0;  // above 1 in a signal handler or a finalizer that runs inside a call

/// Never destroyed: after a fork, a pool's threads cannot be joined.
struct Shared {
  Lock lock;
  std::map<std::string, std::shared_ptr<Backend>> devices;
};

Shared& shared() {
  static auto* instance = new Shared;
  return *instance;
}

/// "cpu" or "cuda:0"
std::string name_of(const Backend& backend) {
  const std::string description = backend.description();
  return description.substr(0, description.find(' '));
}

void set_threads(int threads) {
  if (shared().devices.contains("cpu")) {
    fail(ErrorKind::invalid_argument, "The CPU is already in use. Call set_threads before the first tensor is made.");
  }
  shared().devices["cpu"] = open_device({.device = "cpu", .threads = threads}).backend;
}

/// The items are numbers, (start, stop, step), None, Ellipsis and handles.
std::vector<Index> indices_of(const nb::list& items) {
  const auto end = [](nb::handle value) { return nb::cast<std::optional<int64_t>>(value); };
  std::vector<Index> indices;
  for (const nb::handle item : items) {
    if (item.is_none()) {
      indices.emplace_back(NewDimension{});
    } else if (item.is(nb::ellipsis())) {
      indices.emplace_back(Ellipsis{});
    } else if (nb::isinstance<nb::tuple>(item)) {
      indices.emplace_back(Slice{end(item[0]), end(item[1]), end(item[2]).value_or(1)});
    } else if (nb::isinstance<Tensor>(item)) {
      indices.emplace_back(nb::cast<Tensor>(item));
    } else {
      indices.emplace_back(nb::cast<int64_t>(item));
    }
  }
  return indices;
}

/// Reads, or with values writes and returns what x has become.
Tensor index(Tensor x, const nb::list& items, const OptionalTensor& values) {
  const std::vector<Index> indices = indices_of(items);
  try {
    const Computing computing;
    if (!values) return subscript(x, indices);
    assign(x, indices, *values);
    return x;
  } catch (const IndexError& error) {
    throw nb::index_error(error.what());
  }
}

Tensor& kept_gradient(const Tensor& x) {
  if (!is_parameter(x)) {
    fail(ErrorKind::invalid_argument, "{} is no parameter, and keeps no gradient. Ask treadle.grad for it.",
         to_string(x));
  }
  return x.gradient_node()->sum;
}

void set_gradient(const Tensor& x, const OptionalTensor& values) {
  Tensor& kept = kept_gradient(x);
  if (values && (values->shape() != x.shape() || &values->backend() != &x.backend())) {
    fail(ErrorKind::invalid_argument, "The gradient is {}, but must have the shape and the device of {}.",
         to_string(*values), to_string(x));
  }
  kept = values ? copy(cast(values->detach(), x.gradient_node()->spec.dtype)) : Tensor();
}

void bind_gradients(nb::module_& module) {
  module.def("is_taping", [] { return taping; });
  module.def("set_taping", [](bool on) { taping = on; });
  module.def("make_parameter", &make_parameter, Computes());
  module.def("gradient", &gradient, Computes());
  module.def("set_gradient", &set_gradient, "x"_a, "values"_a, Computes());
  module.def(
      "backward",
      [](const Tensor& loss, const std::vector<Tensor>& seeds, bool keep) {
        backward(loss, {.output_gradients = seeds, .keep_tape = keep});
      },
      Computes());
  module.def(
      "gradients",
      [](const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs, const std::vector<Tensor>& seeds,
         bool keep, bool allow_unused) {
        return joint_gradients(outputs, inputs,
                               {.output_gradients = seeds, .keep_tape = keep, .allow_unused = allow_unused});
      },
      Computes());
}

}  // namespace

Computing::Computing() {
  if (depth == 0) lock_ = std::unique_lock(shared().lock);
  if (!taping) untaped_.emplace();
  ++depth;
}

Computing::~Computing() { --depth; }

Backend& device_named(const std::string& name) {
  auto& devices = shared().devices;
  if (!devices.contains(name)) {
    const std::shared_ptr<Backend> opened = open_device({.device = name}).backend;
    const std::shared_ptr<Backend> first = devices.try_emplace(name_of(*opened), opened).first->second;
    devices[name] = first;
  }
  return *devices[name];
}

DType dtype_named(std::string_view name) {
  const std::optional<DType> dtype = find_dtype(name);
  if (!dtype) fail(ErrorKind::invalid_argument, "\"{}\" is no dtype.", name);
  return *dtype;
}

int place_of(std::string_view what, std::string_view word, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, word);
  if (found != words.end()) return static_cast<int>(found - words.begin());
  fail(ErrorKind::invalid_argument, "{} must be one of \"{}\", not \"{}\".", what, joined(words, "\", \""), word);
}

OptionalTensor gradient(const Tensor& x) {
  if (!x.requires_gradient() || !kept_gradient(x).defined()) return std::nullopt;
  return kept_gradient(x);
}

Operand operand(const TensorOrNumber& value) {
  return std::visit([](const auto& held) { return Operand(held); }, value);
}

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "TensorHandle", "The library's tensor, which treadle.Tensor holds.")
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("dtype", [](const Tensor& x) { return name(x.dtype()); })
      .def_prop_ro("device", [](const Tensor& x) { return x.storage()->backend ? name_of(x.backend()) : "cpu"; })
      .def_prop_ro("taped", &Tensor::requires_gradient)
      .def_prop_ro("is_parameter", &is_parameter)
      .def_prop_ro("is_writable", &is_writable)
      .def("detach", &Tensor::detach)
      .def(
          "to",
          [](const Tensor& x, const std::string& device) {
            Backend& backend = device_named(device);
            return x.storage()->backend.get() == &backend ? x : contiguous(x).to(backend);
          },
          Computes());
  module.def("set_threads", &set_threads, Computes());
  module.def("index", &index, "x"_a, "items"_a, "values"_a,
             nb::sig("def index(x: TensorHandle, items: list[object], values: TensorHandle | None) -> TensorHandle"));
  bind_gradients(module);
}

}  // namespace treadle::python
