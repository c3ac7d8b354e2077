#include "bindings.h"

NB_MODULE(_core, module) {
  using namespace treadle::python;
  module.doc() = "The compiled part of Treadle. Use it through the package `treadle`.";
  module.attr("version") = TREADLE_VERSION;
  nb::set_leak_warnings(false);  // a daemon thread keeps its objects to the end

  bind_errors(module);
  bind_long_call(module);
  bind_tensor(module);
  bind_dlpack(module);
  bind_tensor_math(module);
  bind_tensor_shapes(module);
  bind_tensor_numerics(module);
  bind_layers(module);
  bind_optimizers(module);
  bind_estimators(module);
  bind_tokenizer(module);
  bind_engine(module);
  bind_train(module);
  bind_convert(module);
}
