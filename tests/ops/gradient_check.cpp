// The loss is a random weighting of the outputs, and each input moves along one random direction. The slope that the
// reference shows must be the gradient's product with that direction, so an input costs two runs of the reference.
#include "ops/gradient_check.h"

#include <algorithm>
#include <cmath>

#include "ops/placing.h"
#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/core/tape.h"

namespace treadle::testing {
namespace {

using Values = std::vector<double>;

/// Trained weights are plain, and no slope leads away from NaN or an infinity.
Arrays prepared_inputs(const Row& row, const std::vector<size_t>& varied) {
  Arrays inputs = row.inputs;
  for (const size_t index : varied) {
    Array& x = inputs[index];
    x.placement = Placement::plain;
    const auto is_wild = [](double value) { return !std::isfinite(value); };
    if (std::ranges::none_of(x.values, is_wild)) continue;
    std::ranges::replace_if(x.values, is_wild, 0.375);
    x = array_of(x.shape, x.values, x.dtype);
  }
  return inputs;
}

/// How the reference's outputs answer a move of one input.
struct Probe {
  size_t input;
  Values direction;
  std::vector<Values> slopes;  // of each value of each output
};

class Check {
 public:
  explicit Check(const Row& row)
      : row_(row), varied_(varied_inputs(row)), inputs_(prepared_inputs(row, varied_)), base_(row.reference(inputs_)) {
    for (const Array& y : base_) {
      Values& weights = weights_.emplace_back(y.values.size());
      for (double& weight : weights) weight = static_cast<float>(random_.between(0.5, 1.5)) * sign();
      all_finite_ = all_finite_ && std::ranges::all_of(y.values, [](double value) { return std::isfinite(value); });
    }
    for (const size_t index : varied_) probes_.push_back(probe(index));
  }

  GradientVerdict run(const std::vector<Backend*>& backends, Backend& twin) {
    verdict_.has_float_output = std::ranges::any_of(base_, tape::carries_gradient, &Array::dtype);
    if (!verdict_.has_float_output) return verdict_;
    Arrays found;
    for (Backend* backend : backends) {
      found = eagerly(placed(inputs_, *backend, varied_), varied_);
      for (size_t i = 0; i < probes_.size(); ++i) judge(probes_[i], found[i], backend->description());
    }
    // By itself, beside weights that are frozen in their own layout.
    for (size_t i = 0; i < varied_.size() && varied_.size() > 1; ++i) {
      Arrays inputs = inputs_;
      for (const size_t other : varied_) {
        if (other != varied_[i]) inputs[other].placement = row_.inputs[other].placement;
      }
      judge(probes_[i], eagerly(placed(inputs, *backends.back(), {varied_[i]}), {varied_[i]})[0], "its own");
    }
    replay(twin, found);
    return verdict_;
  }

 private:
  double sign() { return random_.below(2) == 0 ? 1 : -1; }

  Probe probe(size_t index) {
    Values& x = inputs_[index].values;
    const Values centre = x;
    double largest = 0;
    for (const double value : x) largest = std::max(largest, std::abs(value));
    const double step = 1e-6 * (largest > 0 ? std::min(largest, 1.0) : 1e-3);
    Probe result{.input = index};
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] += step * random_.between(0.5, 1.5) * sign();
      result.direction.push_back((x[i] - centre[i]) / step);
    }
    const Arrays above = row_.reference(inputs_);
    for (size_t i = 0; i < x.size(); ++i) x[i] = centre[i] - (x[i] - centre[i]);
    const Arrays below = row_.reference(inputs_);
    x = centre;
    for (size_t output = 0; output < base_.size(); ++output) {
      result.slopes.push_back(slopes_of(output, above[output].values, below[output].values, step));
    }
    return result;
  }

  /// A value that is not finite, or at a kink or a jump, where the two sides disagree, leaves the loss.
  Values slopes_of(size_t output, const Values& above, const Values& below, double step) {
    Values slopes(above.size());
    for (size_t i = 0; i < slopes.size(); ++i) {
      const double centre = base_[output].values[i];
      const double bend = std::abs(above[i] + below[i] - 2 * centre);
      if (std::isfinite(bend) && bend <= 1e-3 * std::abs(above[i] - below[i]) + 1e-13 * std::abs(centre)) {
        slopes[i] = (above[i] - below[i]) / (2 * step);
      } else {
        weights_[output][i] = 0;
      }
    }
    return slopes;
  }

  static Tensors placed(const Arrays& arrays, Backend& backend, const std::vector<size_t>& parameters) {
    Tensors tensors = place(arrays, backend);
    write_inputs(arrays, tensors);
    for (const size_t index : parameters) tensors[index] = make_parameter(tensors[index]);
    return tensors;
  }

  Tensors differentiate(const Tensors& inputs, const std::vector<size_t>& parameters) {
    const Tensors results = row_.call(inputs);
    Tensors outputs;
    BackwardOptions options{.allow_unused = true};
    counted_.clear();
    for (size_t i = 0; i < results.size(); ++i) {
      const auto is_it = [&](int index) { return inputs[index].storage() == results[i].storage(); };
      if (!tape::carries_gradient(results[i].dtype()) || std::ranges::any_of(row_.constants, is_it)) continue;
      const TensorSpec spec = tape::gradient_spec(results[i]);
      options.output_gradients.push_back(Tensor::zeros(spec, results[i].backend()));
      options.output_gradients.back().write_bytes(array_of(spec.shape, weights_[i], spec.dtype).bytes);
      outputs.push_back(results[i]);
      counted_.push_back(i);
    }
    Tensors wanted;
    for (const size_t index : parameters) wanted.push_back(inputs[index]);
    return joint_gradients(outputs, wanted, options);
  }

  Arrays eagerly(const Tensors& inputs, const std::vector<size_t>& parameters) {
    return read(differentiate(inputs, parameters));
  }

  void judge(const Probe& probe, const Array& gradient, const std::string& where) {
    double expected = 0;
    double terms = 0;  // the length of what the two sums add up, which is what their rounding scales with
    double loss = 0;
    for (const size_t output : counted_) {
      for (size_t i = 0; i < weights_[output].size(); ++i) {
        const double weight = weights_[output][i];
        if (weight == 0) continue;
        expected += weight * probe.slopes[output][i];
        terms += std::pow(weight * probe.slopes[output][i], 2);
        loss += std::pow(weight * base_[output].values[i], 2);
      }
    }
    double actual = 0;
    for (size_t i = 0; i < probe.direction.size(); ++i) {
      // Behind an output such as log(-1), whose weight is 0, lies 0 times NaN.
      if (!all_finite_ && !std::isfinite(gradient.values[i])) continue;
      actual += gradient.values[i] * probe.direction[i];
      terms += std::pow(gradient.values[i] * probe.direction[i], 2);
    }
    const bool wide = gradient.dtype != DType::f32 && gradient.dtype != DType::c64;
    const double tolerance = std::max({wide ? 1e-6 : 2e-4, 3 * row_.tolerance, row_.gradient_tolerance});
    const double allowed = tolerance * std::sqrt(terms) + (wide ? 1e-8 : 1e-6) * std::sqrt(loss);
    verdict_.telling = verdict_.telling || (loss > 0 && !probe.direction.empty());
    if (std::isfinite(actual) && std::abs(actual - expected) <= allowed) return;
    verdict_.fault += formatted("Input {} on {}: the gradient gives a slope of {}, but the reference {} +- {:.2}.\n",
                                probe.input, where, actual, expected, allowed);
  }

  void replay(Backend& backend, const Arrays& eager) {
    const Tensors inputs = placed(inputs_, backend, varied_);
    Program program = Program::capture(backend, [&] { return differentiate(inputs, varied_); });
    for (int run = 0; run < 2; ++run) {
      write_inputs(inputs_, inputs);
      program.run();
    }
    const Arrays found = read(program.outputs());
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    for (size_t i = 0; i < found.size(); ++i) {
      if (std::ranges::equal(found[i].values, eager[i].values, same)) continue;
      verdict_.fault +=
          formatted("Input {}: replayed on {}, the gradient differs.\n", varied_[i], backend.description());
    }
    for (const std::string& op : row_.gradient_ops) {
      if (std::ranges::any_of(program.steps(), [&](const Step& step) { return step.node.op->name == op; })) continue;
      verdict_.fault += formatted("The gradient does not use {}.\n", op);
    }
  }

  const Row& row_;
  Random random_;
  std::vector<size_t> varied_;
  Arrays inputs_;
  Arrays base_;
  bool all_finite_ = true;
  std::vector<Values> weights_;  // of each value of each output in the loss
  std::vector<Probe> probes_;
  std::vector<size_t> counted_;  // the outputs that are floats, and no constant input
  GradientVerdict verdict_;
};

}  // namespace

std::vector<size_t> varied_inputs(const Row& row) {
  std::vector<size_t> varied;
  for (size_t i = 0; i < row.inputs.size() && row.no_gradient.empty(); ++i) {
    const Array& x = row.inputs[i];
    const bool is_cache = x.placement == Placement::keys || x.placement == Placement::values;
    if (!x.defined() || is_cache || !tape::carries_gradient(x.dtype) || is_quantized(x.dtype)) continue;
    if (std::ranges::count(row.constants, static_cast<int>(i)) == 0) varied.push_back(i);
  }
  return varied;
}

GradientVerdict check_gradient(const Row& row, const std::vector<Backend*>& backends, Backend& twin) {
  try {
    return Check(row).run(backends, twin);
  } catch (const Error& error) {
    return {.fault = error.what()};
  }
}

}  // namespace treadle::testing
