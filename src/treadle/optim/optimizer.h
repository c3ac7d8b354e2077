#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::optim {

struct Parameter {
  std::string name;
  Tensor value;        // contiguous f32, which a step changes in place
  bool decays = true;  // false spares it the weight decay, as is usual for biases and norms
};

/// The tensors that require a gradient. Only those of two or more dimensions decay.
std::vector<Parameter> learned(const std::map<std::string, Tensor>& tensors);

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Moves parameters against their gradients. A step only dispatches ops, and all that changes between steps is tensor
/// data, so a `Program` can capture it. A new method derives from this, calls `add_state` and defines `update`.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// One gradient for each parameter, in order; an undefined one leaves its parameter and that one's state alone.
  /// `scale`, an f32 scalar such as `clipping_scale` gives, multiplies them all without another pass over memory.
  void step(std::span<const Tensor> gradients, const Tensor& scale = {});

  /// Takes effect in the next step, also of a program that was captured before.
  void set_learning_rate(double rate);
  double learning_rate() const;
  int64_t steps() const;
  /// The same count as i32 [1], which a captured program can read.
  const Tensor& step_counter() const { return steps_; }

  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// The parameters' tensors, in order: what to ask the gradients of.
  std::vector<Tensor> values() const;

  /// The tensors themselves, not copies: "steps" (i32 [1]), "learning_rate", and "PARAMETER.KIND" for each parameter.
  /// With the parameters they decide every later step, bit for bit.
  const std::vector<NamedTensor>& state() const { return state_; }
  /// Overwrites the state. `find` gives a saved tensor, as host data or on any device, or else an undefined one. If one
  /// is missing or has another shape, that is an error and nothing changes.
  void restore(const std::function<Tensor(const std::string& name)>& find);

 protected:
  /// f32 scalars.
  struct Step {
    Tensor learning_rate;
    Tensor number;  // 1 in the first step
    Tensor scale;   // of the gradients; 1 where none was given
  };

  /// The parameters have distinct names and share a device.
  Optimizer(std::vector<Parameter> parameters, double learning_rate);

  /// A part of the state with a parameter's shape.
  Tensor add_state(size_t parameter, std::string_view kind, double initial = 0);
  /// One for each parameter.
  std::vector<Tensor> add_states(std::string_view kind, double initial = 0);

  /// The parameter's weight decay: `rate`, or 0 where it is spared.
  double decay_of(size_t parameter, double rate) const { return parameters_[parameter].decays ? rate : 0; }
  /// Its gradient times the step's scale, plus that decay times its value.
  Tensor with_decay(size_t parameter, const Tensor& gradient, const Step& step, double rate) const;

  /// Changes the parameters in place. The gradients are checked, and nothing here is taped.
  virtual void update(std::span<const Tensor> gradients, const Step& step) = 0;

 private:
  std::vector<Parameter> parameters_;
  std::vector<NamedTensor> state_;
  Tensor steps_;
  Tensor learning_rate_;
};

}  // namespace treadle::optim
