#include <cmath>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"

namespace treadle::testing {
namespace {

OP_TABLE(Unary) {
  struct Function {
    const char* op;
    Tensor (*call)(const Tensor&);
    double (*reference)(double);
  };
  const Function functions[] = {{"exp", exp, std::exp},    {"log", log, std::log}, {"sqrt", sqrt, std::sqrt},
                                {"tanh", tanh, std::tanh}, {"erf", erf, std::erf}, {"sin", sin, std::sin},
                                {"cos", cos, std::cos}};
  for (const Function& function : functions) {
    for (const Array& x : {random.uniform({37, 41}, -3, 9).with(5, NAN).with(6, -INFINITY), random.uniform({3, 0})}) {
      rows.push_back({.op = function.op,
                      .label = "transposed " + to_string(x.shape),
                      .inputs = {x},
                      .call = [=](const Tensors& in) -> Tensors { return {function.call(in[0].transpose(0, 1))}; },
                      .reference = [=](const Arrays& in) -> Arrays {
                        Array y = reference::transpose(in[0], 0, 1);
                        for (double& value : y.values) value = function.reference(value);
                        return {y};
                      },
                      .tolerance = 3e-7});
    }
  }
}

struct BinaryFunction {
  const char* op;
  std::vector<DType> dtypes;
  std::function<Tensor(const Tensor&, const Tensor&)> call;
  double (*reference)(double, double);
  bool compares = false;
};

std::vector<BinaryFunction> binary_functions() {
  const std::vector<DType> numbers = {DType::f32, DType::i32};
  using Pair = Tensor (*)(const Operand&, const Operand&);
  return {
      {"add", numbers, Pair{operator+ }, [](double a, double b) { return a + b; }},
       {"subtract", numbers, Pair{operator- }, [](double a, double b) { return a - b; }},
        {"multiply", numbers, Pair{operator* }, [](double a, double b) { return a * b; }},
         {"maximum", numbers, maximum, [](double a, double b) { return std::isnan(a + b) ? NAN : std::fmax(a, b); }},
         {"minimum", numbers, minimum, [](double a, double b) { return std::isnan(a + b) ? NAN : std::fmin(a, b); }},
         {
             "divide",
             {DType::f32},
             Pair{operator/ }, [](double a, double b) { return a / b; }},
             {"floor_divide", {DType::i32}, floor_divide, [](double a, double b) { return std::floor(a / b); }},
             {"remainder", {DType::i32}, remainder, [](double a, double b) { return a - b * std::floor(a / b); }},
             {"equal", numbers, equal, [](double a, double b) -> double { return a == b; }, true},
             {"less", numbers, less, [](double a, double b) -> double { return a < b; }, true},
             {"less", numbers, greater, [](double a, double b) -> double { return a > b; }, true},
             {"less_equal", numbers, less_equal, [](double a, double b) -> double { return a <= b; }, true},
             {"less_equal", numbers, greater_equal, [](double a, double b) -> double { return a >= b; }, true},
             {"logical_and", {DType::boolean}, logical_and, [](double a, double b) { return a * b; }},
             {"logical_or", {DType::boolean}, logical_or, [](double a, double b) { return std::fmax(a, b); }},
        };
}

/// Few distinct values, so that some are equal. No number is 0, and a few floats are NaN.
Array operand(Random& random, const Shape& shape, DType dtype) {
  if (dtype == DType::boolean) return random.integers(shape, 0, 1, dtype);
  std::vector<double> values = random.integers(shape, -9, 9).values;
  for (double& value : values) {
    if (dtype == DType::f32) value /= 7;
    if (value == 0) value = dtype == DType::f32 ? NAN : 32;
  }
  return array_of(shape, values, dtype);
}

struct Broadcast {
  Shape a;
  Shape b;
  Shape result;
};

Row binary_row(Random& random, const BinaryFunction& function, DType dtype, const Broadcast& shapes) {
  return {.op = function.op,
          .label = formatted("{} {} and {}", name(dtype), to_string(shapes.a), to_string(shapes.b)),
          .inputs = {operand(random, shapes.a, dtype), operand(random, shapes.b, dtype)},
          .call = [=](const Tensors& in) -> Tensors { return {function.call(in[0], in[1])}; },
          .reference = [=](const Arrays& in) -> Arrays {
            const Array a = reference::broadcast(in[0], shapes.result);
            const Array b = reference::broadcast(in[1], shapes.result);
            return {reference::generate(shapes.result, function.compares ? DType::boolean : dtype,
                                        [&](int64_t i) { return function.reference(a[i], b[i]); })};
          },
          .tolerance = dtype == DType::f32 && !function.compares ? 1e-7 : 0};
}

OP_TABLE(Binary) {
  const Broadcast shapes[] = {
      {{3, 67}, {3, 67}, {3, 67}}, {{2, 1, 11}, {5, 1}, {2, 5, 11}}, {{}, {}, {}}, {{0, 4}, {1}, {0, 4}}};
  const std::vector<BinaryFunction> functions = binary_functions();
  for (const BinaryFunction& function : functions) {
    for (const DType dtype : function.dtypes) {
      for (const Broadcast& pair : shapes) rows.push_back(binary_row(random, function, dtype, pair));
    }
  }
  rows.push_back(binary_row(random, functions[0], DType::f32, {{7, 1, 577}, {7, 577}, {7, 7, 577}}));
  rows.push_back({.op = "subtract",
                  .label = "numbers on either side of strided views",
                  .inputs = {random.integers({6, 4}, -50, 50), random.uniform({5})},
                  .call = [](const Tensors& in) -> Tensors { return {7 - in[0].transpose(0, 1) * 3, -in[1] - 0.25}; },
                  .reference = [](const Arrays& in) -> Arrays {
                    const Array x = reference::transpose(in[0], 0, 1);
                    return {reference::generate(x.shape, DType::i32, [&](int64_t i) { return 7 - x[i] * 3; }),
                            reference::generate({5}, DType::f32, [&](int64_t i) { return -in[1][i] - 0.25; })};
                  },
                  .tolerance = 1e-7});
  rows.push_back({.op = "floor_divide",
                  .label = "the least integer wraps around",
                  .inputs = {array_of({1}, {INT32_MIN}, DType::i32)},
                  .call = [](const Tensors& in) -> Tensors { return {floor_divide(in[0], -1), in[0] - 1}; },
                  .reference = [](const Arrays& in) -> Arrays { return {in[0], in[0].with(0, INT32_MAX)}; }});
}

OP_TABLE(Where) {
  for (const DType dtype : {DType::f32, DType::i32}) {
    rows.push_back(
        {.op = "where",
         .label = formatted("{}, tensors and a number", name(dtype)),
         .inputs = {operand(random, {4, 1, 9}, DType::boolean), operand(random, {3, 9}, dtype),
                    operand(random, {4, 3, 1}, dtype)},
         .call = [](const Tensors& in) -> Tensors { return {where(in[0], in[1], in[2]), where(in[0], -2, in[2])}; },
         .reference = [=](const Arrays& in) -> Arrays {
           const Array condition = reference::broadcast(in[0], {4, 3, 9});
           const Array a = reference::broadcast(in[1], condition.shape);
           const Array b = reference::broadcast(in[2], condition.shape);
           return {reference::generate(a.shape, dtype, [&](int64_t i) { return condition[i] != 0 ? a[i] : b[i]; }),
                   reference::generate(a.shape, dtype, [&](int64_t i) { return condition[i] != 0 ? -2 : b[i]; })};
         }});
  }
}

OP_TABLE(Activation) {
  const Array outliers = random.uniform({5, 37}, -6, 6).with(3, 70000).with(40, -70000).with(80, NAN).with(120, -100);
  for (const Activation function :
       {Activation::silu, Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::sigmoid}) {
    for (const Array& x :
         {random.uniform({13, 577}, -6, 6), random.uniform({7}, -2, 2), outliers, random.uniform({0, 8})}) {
      for (const bool gated : {false, true}) {
        rows.push_back(
            {.op = "activation",
             .label = formatted("function {}, {}, gated {}", static_cast<int>(function), to_string(x.shape), gated),
             .inputs = {x, gated ? random.uniform(x.shape) : Array()},
             .call = [=](const Tensors& in) -> Tensors { return {activate(in[0], function, in[1])}; },
             .reference = [=](const Arrays& in) -> Arrays { return {reference::activate(in[0], function, in[1])}; },
             .tolerance = 2e-6});
      }
    }
  }
}

}  // namespace
}  // namespace treadle::testing
