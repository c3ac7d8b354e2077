// What every file of bindings includes, and the function with which each joins the module.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace treadle::python {

namespace nb = nanobind;
using namespace nb::literals;

void bind_convert(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_tensor_math(nb::module_& module);
void bind_tensor_shapes(nb::module_& module);
void bind_tensor_numerics(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_estimators(nb::module_& module);
void bind_long_call(nb::module_& module);
void bind_tokenizer(nb::module_& module);
void bind_train(nb::module_& module);

}  // namespace treadle::python
