#include "treadle/optim/optimizer.h"

#include <set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/overwrite.h"
#include "treadle/optim/checks.h"

namespace treadle::optim {
namespace {

void require_parameters(const std::vector<Parameter>& parameters) {
  if (parameters.empty()) fail(ErrorKind::invalid_argument, "Optimizer: there are no parameters to train.");
  std::set<std::string_view> names;
  std::set<std::pair<const Storage*, size_t>> places;
  for (const auto& [name, value, decays] : parameters) {
    if (!value.defined() || value.dtype() != DType::f32 || value.layout() != Layout::plain || !value.is_contiguous()) {
      fail(ErrorKind::invalid_argument, "Optimizer: {} is {}, but a parameter must be plain, contiguous f32.", name,
           to_string(value));
    }
    if (&value.backend() != &parameters[0].value.backend()) {
      fail(ErrorKind::invalid_argument, "Optimizer: {} and {} are on two devices. Give each device an optimizer.",
           parameters[0].name, name);
    }
    if (!names.insert(name).second) fail(ErrorKind::invalid_argument, "Optimizer: two parameters are named {}.", name);
    if (value.count() > 0 && !places.emplace(value.storage().get(), value.offset()).second) {
      fail(ErrorKind::invalid_argument, "Optimizer: {} is an earlier parameter again. List a tied weight once.", name);
    }
  }
}

void require_gradient(const Parameter& parameter, const Tensor& gradient) {
  if (!gradient.defined()) return;
  if (gradient.dtype() != DType::f32 || gradient.shape() != parameter.value.shape()) {
    fail(ErrorKind::invalid_argument, "Optimizer: {} is {}, but its gradient is {}.", parameter.name,
         to_string(parameter.value), to_string(gradient));
  }
  if (&gradient.backend() != &parameter.value.backend()) {
    fail(ErrorKind::invalid_argument, "Optimizer: the gradient of {} is on another device.", parameter.name);
  }
}

}  // namespace

std::vector<Parameter> learned(const std::map<std::string, Tensor>& tensors) {
  std::vector<Parameter> parameters;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.requires_gradient()) parameters.push_back({name, tensor, tensor.rank() >= 2});
  }
  return parameters;
}

Optimizer::Optimizer(std::vector<Parameter> parameters, double learning_rate) : parameters_(std::move(parameters)) {
  require_parameters(parameters_);
  Backend& backend = parameters_[0].value.backend();
  steps_ = Tensor::zeros({{1}, DType::i32}, backend);
  learning_rate_ = Tensor::zeros({{1}, DType::f32}, backend);
  set_learning_rate(learning_rate);
  state_ = {{"steps", steps_}, {"learning_rate", learning_rate_}};
}

Tensor Optimizer::add_state(size_t parameter, std::string_view kind, double initial) {
  const Tensor& value = parameters_.at(parameter).value;
  Tensor tensor = Tensor::zeros({value.shape()}, value.backend());
  if (initial != 0) tensor.write(std::vector(value.count(), static_cast<float>(initial)));
  state_.push_back({formatted("{}.{}", parameters_[parameter].name, kind), tensor});
  return tensor;
}

std::vector<Tensor> Optimizer::add_states(std::string_view kind, double initial) {
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < parameters_.size(); ++i) tensors.push_back(add_state(i, kind, initial));
  return tensors;
}

Tensor Optimizer::with_decay(size_t parameter, const Tensor& gradient, const Step& step, double rate) const {
  const Tensor scaled = gradient * step.scale;
  return decay_of(parameter, rate) == 0 ? scaled : scaled + rate * parameters_[parameter].value;
}

void Optimizer::step(std::span<const Tensor> gradients, const Tensor& scale) {
  if (gradients.size() != parameters_.size()) {
    fail(ErrorKind::invalid_argument, "Optimizer: there are {} gradients for {} parameters.", gradients.size(),
         parameters_.size());
  }
  for (size_t i = 0; i < gradients.size(); ++i) require_gradient(parameters_[i], gradients[i]);
  if (scale.defined() && (scale.dtype() != DType::f32 || scale.count() != 1)) {
    fail(ErrorKind::invalid_argument, "Optimizer: the scale is {}, but must be one f32 value.", to_string(scale));
  }
  const NoGradient untaped;
  const Tensor number = steps_ + 1;
  update(gradients, {.learning_rate = learning_rate_.reshape({}),
                     .number = cast(number, DType::f32).reshape({}),
                     .scale = scale.defined() ? scale.reshape({}) : scalar(1, DType::f32, steps_.backend())});
  overwrite(steps_, number);
}

void Optimizer::set_learning_rate(double rate) {
  require_not_negative("Optimizer", "the learning rate", rate);
  learning_rate_.write<float>({static_cast<float>(rate)});
}

double Optimizer::learning_rate() const { return learning_rate_.read<float>()[0]; }

int64_t Optimizer::steps() const { return steps_.read<int32_t>()[0]; }

std::vector<Tensor> Optimizer::values() const {
  std::vector<Tensor> values;
  for (const Parameter& parameter : parameters_) values.push_back(parameter.value);
  return values;
}

void Optimizer::restore(const std::function<Tensor(const std::string& name)>& find) {
  std::vector<Tensor> sources;
  for (const auto& [name, tensor] : state_) {
    const Tensor& source = sources.emplace_back(find(name));
    if (!source.defined()) {
      fail(ErrorKind::invalid_data, "Optimizer: the saved state has no {}. Use the optimizer that saved it.", name);
    }
    if (source.dtype() != tensor.dtype() || source.shape() != tensor.shape() || !source.is_contiguous()) {
      fail(ErrorKind::invalid_data, "Optimizer: the saved {} is {}, but must be contiguous {}.", name,
           to_string(source), to_string(tensor));
    }
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    std::vector<std::byte> bytes(sources[i].bytes());
    sources[i].read_bytes(bytes);
    state_[i].tensor.write_bytes(bytes);
  }
}

}  // namespace treadle::optim
