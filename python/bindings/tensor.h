// What the bindings of tensors share. Python holds a Tensor as a `TensorHandle`, which never changes.
#pragma once

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <initializer_list>
#include <mutex>

#include "bindings.h"
#include "long_call.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/operand.h"

namespace treadle::python {

/// A long call on tensors. These run one at a time, because a tape, a parameter's gradient and a storage's version
/// have no locks of their own. Each op uses every core anyway.
class Computing {
 public:
  Computing();
  Computing(const Computing&) = delete;
  Computing& operator=(const Computing&) = delete;
  ~Computing();

 private:
  LongCall call_;
  std::unique_lock<Lock> lock_;
  std::optional<NoGradient> untaped_;
};

using Computes = nb::call_guard<Computing>;

/// The one backend of that name. Call it while computing.
Backend& device_named(const std::string& name);
DType dtype_named(std::string_view name);

/// The place of `word` among `words`. The error begins with `what`.
int place_of(std::string_view what, std::string_view word, std::initializer_list<std::string_view> words);

using OptionalTensor = std::optional<Tensor>;
inline Tensor given(const OptionalTensor& x) { return x.value_or(Tensor()); }

/// A parameter's sum of gradients, if a backward pass has reached it.
OptionalTensor gradient(const Tensor& x);

using TensorOrNumber = std::variant<Tensor, double>;
Operand operand(const TensorOrNumber& value);

}  // namespace treadle::python
