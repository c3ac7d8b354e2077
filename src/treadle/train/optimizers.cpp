#include "treadle/train/optimizers.h"

#include "treadle/base/format.h"
#include "treadle/optim/adagrad.h"
#include "treadle/optim/adamw.h"
#include "treadle/optim/lamb.h"
#include "treadle/optim/muon.h"
#include "treadle/optim/sgd.h"

namespace treadle::train {

std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& name, const TrainableModel& model,
                                                 double weight_decay) {
  std::vector<optim::Parameter> parameters;
  uint64_t bytes = 0;
  for (const ModelParameter& parameter : model.parameters()) {
    bytes += parameter.tensor.bytes() * (name == "adamw" || name == "lamb" ? 3 : 2);
    parameters.push_back({.name = parameter.name, .value = parameter.tensor, .decays = parameter.tensor.rank() > 1});
  }
  if (const uint64_t free = model.loaded().backend->free_memory(); bytes > free) {
    fail(ErrorKind::limit,
         "The gradients and the state of {} take {}, but {} are free. Train fewer values, with --lora.", name,
         readable_bytes(bytes), readable_bytes(free));
  }
  if (name == "adamw") {
    return std::make_unique<optim::AdamW>(parameters, optim::AdamWOptions{.weight_decay = weight_decay});
  }
  if (name == "sgd") {
    return std::make_unique<optim::Sgd>(parameters, optim::SgdOptions{.momentum = 0.9, .weight_decay = weight_decay});
  }
  if (name == "adagrad") {
    return std::make_unique<optim::AdaGrad>(parameters, optim::AdaGradOptions{.weight_decay = weight_decay});
  }
  if (name == "lamb")
    return std::make_unique<optim::Lamb>(parameters, optim::LambOptions{.weight_decay = weight_decay});
  if (name == "muon") {
    // Muon is for the plain matrices of the blocks, whose names hold a layer's number.
    const auto uses_adamw = [](const optim::Parameter& parameter) {
      return parameter.value.rank() != 2 || parameter.name.find_first_of("0123456789") == std::string::npos;
    };
    return std::make_unique<optim::Muon>(parameters,
                                         optim::MuonOptions{.weight_decay = weight_decay, .uses_adamw = uses_adamw});
  }
  fail(ErrorKind::invalid_argument, "There is no optimizer \"{}\". Use adamw, sgd, adagrad, lamb or muon.", name);
}

}  // namespace treadle::train
