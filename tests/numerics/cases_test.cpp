// NumPy's and SciPy's results, and the gradients of the same calls against their differences.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include "numerics/calls.h"
#include "support/files.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/numerics.h"
#include "treadle/quant/codec.h"

namespace treadle::testing {
namespace {

/// A tensor as the file has it. A long double holds every i64. A complex number is two values.
struct Written {
  TensorSpec spec;
  std::vector<long double> values;
};

struct Case {
  std::string name;
  int line = 0;
  double tolerance = 0;
  bool differentiable = false;
  std::vector<std::string> options;
  std::vector<Written> inputs;
  std::vector<Written> outputs;
};

Written parse_tensor(const std::string& line) {
  std::istringstream words(line);
  std::string word;
  size_t rank = 0;
  words >> word >> rank;
  Written tensor{.spec = {Shape(rank), find_dtype(word).value()}};
  for (int64_t& size : tensor.spec.shape) words >> size;
  const bool whole = fractional(tensor.spec.dtype) != tensor.spec.dtype;
  while (words >> word) tensor.values.push_back(whole ? std::stold(word) : std::strtod(word.c_str(), nullptr));
  return tensor;
}

std::vector<Case> read_cases() {
  std::ifstream file(fixture("numerics/cases.txt"));
  std::vector<Case> cases;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    Case& made = cases.emplace_back(Case{.line = ++number});
    std::istringstream words(line);
    size_t inputs = 0;
    size_t outputs = 0;
    words >> made.name >> made.tolerance >> made.differentiable >> inputs >> outputs;
    for (std::string word; words >> word;) made.options.push_back(word);
    for (size_t i = 0; i < inputs + outputs && std::getline(file, line); ++i, ++number) {
      (i < inputs ? made.inputs : made.outputs).push_back(parse_tensor(line));
    }
  }
  return cases;
}

/// The bytes are made here, so that no op under test has a part in them.
Tensor place(const Written& written, Backend& backend) {
  const DType dtype = written.spec.dtype;
  std::vector<std::byte> bytes(byte_size(dtype, element_count(written.spec.shape)));
  const size_t size = block_bytes(dtype) / (is_complex(dtype) ? 2 : 1);
  for (size_t i = 0; i < written.values.size(); ++i) {
    const auto store = [&](auto value) { std::memcpy(&bytes.at(i * size), &value, size); };
    const auto single = static_cast<float>(written.values[i]);
    if (fractional(dtype) != dtype) {
      store(static_cast<int64_t>(written.values[i]));
    } else if (size == 8) {
      store(static_cast<double>(written.values[i]));
    } else {
      quant::encode(size == 4 ? DType::f32 : dtype, {&single, 1}, &bytes.at(i * size));
    }
  }
  Tensor tensor = Tensor::zeros(written.spec, backend);
  tensor.write_bytes(bytes);
  return tensor;
}

Tensor real_view(const Tensor& x) { return is_complex(x.dtype()) ? to_pairs(x) : x; }

std::vector<long double> values_of(const Tensor& x) {
  const auto widen = [](const auto& values) { return std::vector<long double>(values.begin(), values.end()); };
  return x.dtype() == DType::i64 ? widen(contiguous(x).read<int64_t>()) : widen(to_doubles(real_view(x)));
}

void compare(const Tensor& actual, const Written& expected, double tolerance) {
  ASSERT_EQ(to_string(actual), std::string(name(expected.spec.dtype)) + " " + to_string(expected.spec.shape));
  long double size = 0;
  for (const long double value : expected.values) size = std::isfinite(value) ? std::max(size, std::abs(value)) : size;
  const long double allowed = fractional(actual.dtype()) == actual.dtype() ? tolerance * size : 0;
  const std::vector<long double> values = values_of(actual);
  for (size_t i = 0; i < values.size(); ++i) {
    const long double wanted = expected.values.at(i);
    const bool same = values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted));
    ASSERT_TRUE(same || std::abs(values[i] - wanted) <= allowed)
        << "value " << i << " is " << values[i] << ", not " << wanted;
  }
}

Tensors run(const Case& wanted, Tensors inputs, Backend& backend) {
  for (const Call& call : calls()) {
    if (call.name == wanted.name) return call.run({std::move(inputs), wanted.options, &backend});
  }
  throw Error(ErrorKind::not_found, "There is no call named " + wanted.name);
}

/// Calls `check` with each case and its inputs, on each backend that can compute differently.
void for_each_case(const std::function<void(const Case&, const Tensors&, Backend&)>& check) {
  static const std::vector<Case> cases = read_cases();
  for (const cpu::Options& options : {cpu::Options{.threads = 2}, {1, "portable", true}}) {
    const auto backend = cpu::make_backend(options);
    for (const Case& each : cases) {
      SCOPED_TRACE(each.name + " in line " + std::to_string(each.line) + " on " + backend->description());
      Tensors inputs;
      for (const Written& input : each.inputs) inputs.push_back(place(input, *backend));
      EXPECT_NO_THROW(check(each, inputs, *backend));
    }
  }
}

TEST(NumPy, GivesTheSameShapesDtypesAndValues) {
  std::set<std::string> names;
  for_each_case([&](const Case& each, const Tensors& inputs, Backend& backend) {
    names.insert(each.name);
    const Tensors outputs = run(each, inputs, backend);
    ASSERT_EQ(outputs.size(), each.outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      SCOPED_TRACE("output " + std::to_string(i));
      compare(outputs[i], each.outputs[i], each.tolerance);
    }
  });
  EXPECT_EQ(names.size(), calls().size());
}

/// A random weighting of all float outputs.
Tensor loss_of(const Tensors& outputs, Backend& backend) {
  RandomGenerator random(1, backend);
  Tensor loss = scalar(0, DType::f64, backend);
  for (const Tensor& output : outputs) {
    const Tensor y = real_view(output);
    if (is_real(y.dtype())) loss = loss + sum(y * random.normal({y.shape(), DType::f64}), over_all());
  }
  return loss;
}

void check_gradient(const Case& each, const Tensors& inputs, size_t varied, Backend& backend) {
  const auto loss_at = [&](const Tensor& x) {
    Tensors moved = inputs;
    moved[varied] = x;
    return loss_of(run(each, moved, backend), backend);
  };
  const Tensor& x = inputs[varied];
  const Tensor parameter = make_parameter(x);
  const Tensor gradient = gradients(loss_at(parameter), {parameter})[0];
  const Tensor direction = RandomGenerator(2, backend).normal({real_view(x).shape(), DType::f64});
  constexpr double step = 1e-7;
  const Tensor move = (is_complex(x.dtype()) ? from_pairs(direction) : direction) * step;
  const double slope = item(loss_at(x + move) - loss_at(x - move)) / (2 * step);
  EXPECT_NEAR(item(sum(real_view(gradient) * direction, over_all())), slope, 1e-5 * (1 + std::abs(slope)))
      << "input " << varied;
}

TEST(NumPy, CallsHaveTheGradientsThatTheirDifferencesShow) {
  int checked = 0;
  for_each_case([&](const Case& each, const Tensors& inputs, Backend& backend) {
    for (size_t i = 0; each.differentiable && i < inputs.size(); ++i) {
      if (fractional(inputs[i].dtype()) != inputs[i].dtype()) continue;
      check_gradient(each, inputs, i, backend);
      ++checked;
    }
  });
  EXPECT_GT(checked, 200);
}

}  // namespace
}  // namespace treadle::testing
