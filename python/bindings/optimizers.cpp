#include <nanobind/stl/map.h>

#include <algorithm>

#include "tensor.h"
#include "treadle/base/format.h"
#include "treadle/optim/adagrad.h"
#include "treadle/optim/adamw.h"
#include "treadle/optim/gradients.h"
#include "treadle/optim/lamb.h"
#include "treadle/optim/muon.h"
#include "treadle/optim/schedule.h"
#include "treadle/optim/sgd.h"

namespace treadle::python {
namespace {

using namespace optim;
using Named = std::map<std::string, Tensor>;
using Options = std::map<std::string, double>;

struct OptimizerHandle {
  /// A parameter is named for its place. The options have PyTorch's names.
  OptimizerHandle(std::string_view method, const std::vector<Tensor>& values, const Options& options);

  std::shared_ptr<Optimizer> optimizer;
};

OptimizerHandle::OptimizerHandle(std::string_view method, const std::vector<Tensor>& values, const Options& options) {
  std::vector<Parameter> all;
  for (const Tensor& value : values) all.push_back({std::to_string(all.size()), value.detach()});
  const auto at = [&](const char* name) { return options.at(name); };
  const double rate = at("lr");
  const double decay = at("weight_decay");
  switch (place_of("The method", method, {"sgd", "adamw", "adagrad", "lamb", "muon"})) {
    case 0: optimizer = std::make_shared<Sgd>(all, SgdOptions{rate, at("momentum"), at("nesterov") != 0, decay}); break;
    case 1:
      optimizer = std::make_shared<AdamW>(all, AdamWOptions{rate, at("beta1"), at("beta2"), at("eps"), decay});
      break;
    case 2:
      optimizer =
          std::make_shared<AdaGrad>(all, AdaGradOptions{rate, at("eps"), at("initial_accumulator_value"), decay});
      break;
    case 3:
      optimizer = std::make_shared<Lamb>(all, LambOptions{rate, at("beta1"), at("beta2"), at("eps"), decay});
      break;
    default:
      optimizer = std::make_shared<Muon>(all, MuonOptions{.learning_rate = rate,
                                                          .momentum = at("momentum"),
                                                          .nesterov = at("nesterov") != 0,
                                                          .iterations = static_cast<int>(at("ns_steps")),
                                                          .weight_decay = decay});
  }
}

/// `parameters` are the same tensors as they are now: freezing and thawing one gives it another place on the tape.
void step(const OptimizerHandle& self, const std::vector<Tensor>& parameters, double rate) {
  const std::vector<Tensor> known = self.optimizer->values();
  if (!std::ranges::equal(parameters, known, {}, &Tensor::storage, &Tensor::storage)) {
    fail(ErrorKind::invalid_argument, "A parameter has moved since the optimizer was made. Make it after `to`.");
  }
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) gradients.push_back(given(gradient(parameter)));
  self.optimizer->set_learning_rate(rate);
  self.optimizer->step(gradients);
}

Named state(const OptimizerHandle& self, double rate) {
  self.optimizer->set_learning_rate(rate);
  Named tensors;
  for (const auto& [name, tensor] : self.optimizer->state()) tensors[name] = tensor;
  return tensors;
}

Tensor norm_of(const std::vector<Tensor>& gradients) { return gradient_norm(gradients); }

double scheduled_rate(std::string_view decay, double peak, double floor, int64_t warmup_steps, int64_t total_steps,
                      int64_t decay_steps, int64_t step) {
  return Schedule{parse_decay(decay), peak, floor, warmup_steps, total_steps, decay_steps}(step);
}

}  // namespace

void bind_optimizers(nb::module_& module) {
  nb::class_<OptimizerHandle>(module, "OptimizerHandle", "The library's optimizer, for one group of parameters.")
      .def(nb::init<std::string_view, const std::vector<Tensor>&, const Options&>(), Computes())
      .def("step", &step, Computes())
      .def("state", &state, Computes());
  module.def("gradient_norm", &norm_of, Computes());
  module.def("clipping_scale", &clipping_scale, Computes());
  module.def("scheduled_rate", &scheduled_rate);
}

}  // namespace treadle::python
