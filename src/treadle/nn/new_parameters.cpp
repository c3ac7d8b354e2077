#include "treadle/nn/new_parameters.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

/// FNV-1a, which unlike std::hash is the same everywhere.
uint64_t hash_of(std::string_view name) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char letter : name) hash = (hash ^ letter) * 0x100000001B3;
  return hash;
}

}  // namespace

NewParameters::NewParameters(Backend& backend, uint64_t seed, Initializer initializer)
    : backend_(backend.shared_from_this()), seed_(seed), initializer_(std::move(initializer)) {}

Tensor NewParameters::load(const WeightRequest& request) {
  const auto check = [&](const Tensor& tensor) {
    Argument("NewParameters", request.name, tensor).is_defined().is(DType::f32).has_shape(request.shape);
  };
  if (!has(request.name)) {
    RandomGenerator random(seed_ ^ hash_of(request.name), *backend_);
    const Tensor values = request.initial == Initial::random
                              ? copy(initializer_(request.shape, random))
                              : full({request.shape}, request.initial == Initial::ones ? 1 : 0, *backend_);
    check(values);
    tensors_[request.name] = request.learned ? make_parameter(values) : values;
  }
  const Tensor& whole = tensors_.at(request.name);
  check(whole);
  if (request.rows) {
    fail(ErrorKind::unsupported, "NewParameters: {} is asked for in parts. Train such a model as a TrainableModel.",
         request.name);
  }
  return whole;
}

Tensor NewParameters::constant(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)}, *backend_);
}

}  // namespace treadle
