#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/reduce/cumsum.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/softmax.h"

namespace treadle::testing {
namespace {

using Line = std::vector<double>;

/// An op along the last dimension, and what it makes of one line.
struct LineFunction {
  const char* op;
  std::function<Tensor(const Tensor&)> call;
  std::function<Line(Line)> reference;
  bool reduces = false;
  bool gives_indices = false;
};

/// NaN ranks above all the finite values of these tests.
double rank_of(double value) { return std::isnan(value) ? INFINITY : value; }

Line sorted_indices(const Line& line, double direction) {
  Line indices(line.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::sort(indices, {},
                    [&](double i) { return std::pair(direction * rank_of(line[static_cast<size_t>(i)]), i); });
  return indices;
}

Line running_sums(Line line) {
  std::partial_sum(line.begin(), line.end(), line.begin());
  return line;
}

Row line_row(const LineFunction& function, const Array& x, bool strided) {
  return {
      .op = function.op,
      .label = formatted("{} {}, strided {}", name(x.dtype), to_string(x.shape), strided),
      .inputs = {x},
      .call = [=](const Tensors& in) -> Tensors { return {function.call(strided ? in[0].transpose(0, 2) : in[0])}; },
      .reference = [=](const Arrays& in) -> Arrays {
        const Array lines = strided ? reference::transpose(in[0], 0, 2) : in[0];
        return {reference::map_lines(lines, function.reduces ? 1 : lines.size(-1),
                                     function.gives_indices ? DType::i32 : lines.dtype, function.reference)};
      },
      .tolerance = x.dtype == DType::f32 && !function.gives_indices ? 1e-6 : 0};
}

OP_TABLE(AlongLines) {
  const LineFunction sums{"sum", [](const Tensor& x) { return sum(x); },
                          [](const Line& x) { return Line{std::accumulate(x.begin(), x.end(), 0.0)}; }, true};
  const LineFunction functions[] = {
      sums,
      {"max", [](const Tensor& x) { return max(x); },
       [](const Line& x) { return Line{std::ranges::max(x, {}, rank_of)}; }, true},
      {"argmax", [](const Tensor& x) { return argmax(x); },
       [](const Line& x) { return Line{sorted_indices(x, -1)[0]}; }, true, true},
      {"cumsum", cumsum, running_sums},
      {"argsort", [](const Tensor& x) { return argsort(x); }, [](const Line& x) { return sorted_indices(x, 1); }, false,
       true},
      {"argsort", [](const Tensor& x) { return argsort(x, SortOrder::descending); },
       [](const Line& x) { return sorted_indices(x, -1); }, false, true},
  };
  const Array ties = random.integers({5, 2, 41}, -4, 4, DType::f32).with(7, NAN).with(30, NAN).with(100, -INFINITY);
  for (const LineFunction& function : functions) {
    rows.push_back(line_row(function, random.uniform({5, 701}, -1, 2), false));
    rows.push_back(line_row(function, random.uniform({0, 3}), false));
    rows.push_back(line_row(function, random.uniform({1}), false));
    rows.push_back(line_row(function, ties, false));
    rows.push_back(line_row(function, ties, true));
    rows.push_back(line_row(function, random.integers({40, 3, 2}, -9, 9), true));
  }
  rows.push_back(line_row(sums, random.uniform({3, 0}), false));
  rows.push_back(line_row(sums, random.uniform({3, 20011}, 0, 1), false));
  for (const int variant : {0, 1, 2, 3}) {
    const int dimension = variant % 2;
    const DType dtype = variant < 2 ? DType::i32 : DType::f32;
    rows.push_back({.op = "sum",
                    .label = formatted("{} along dimension {}", name(dtype), dimension),
                    .inputs = {random.integers({3, 4, 5}, -99, 99, dtype)},
                    .call = [=](const Tensors& in) -> Tensors { return {sum(in[0], dimension)}; },
                    .reference = [=](const Arrays& in) -> Arrays {
                      const Array lines = reference::transpose(in[0], dimension, 2);
                      return {
                          reference::transpose(reference::map_lines(lines, 1, dtype, sums.reference), dimension, 2)};
                    }});
  }
}

OP_TABLE(Softmax) {
  const auto shares = [](Line line) {
    const double greatest = std::ranges::max(line);
    for (double& value : line) value = std::exp(value - greatest);
    const double total = std::accumulate(line.begin(), line.end(), 0.0);
    for (double& value : line) value /= total;
    return line;
  };
  const LineFunction function{"softmax", softmax, shares};
  rows.push_back(
      line_row(function, random.uniform({4, 577}, -8, 8).with(3, -INFINITY).with(600, 70000).with(1200, NAN), false));
  rows.push_back(line_row(function, random.uniform({7, 2, 3}, 1000, 1004), true));
  rows.push_back(line_row(function, random.uniform({0, 5}), false));
  rows.push_back(line_row(function, random.uniform({5, 0}), false));
}

OP_TABLE(LogSoftmax) {
  const auto logarithms = [](Line line) {
    double total = 0;
    for (const double value : line) total += std::exp(value);
    for (double& value : line) value -= std::log(total);
    return line;
  };
  const LineFunction function{"log_softmax", log_softmax, logarithms};
  rows.push_back(line_row(function, random.uniform({4, 577}, -8, 8).with(3, -300).with(600, 300), false));
  rows.push_back(line_row(function, random.uniform({7, 2, 3}, 500, 504), true));
  rows.push_back(line_row(function, random.uniform({5, 0}), false));
}

OP_TABLE(Norm) {
  const Arrays inputs = {random.uniform({1, 7}),
                         random.uniform({70, 576}, -1, 3),
                         random.uniform({5, 3, 24}, -1e-3, 1e-3),  // where epsilon matters
                         random.uniform({3, 131}, 99, 101),        // where a variance from squares would cancel
                         random.uniform({3, 67}).with(5, 70000).with(100, NAN),
                         random.uniform({2, 8}, 0, 0),
                         random.uniform({0, 16})};
  for (const Array& x : inputs) {
    for (const bool centered : {false, true}) {
      for (const bool biased : {false, true}) {
        const NormAttributes attributes{.epsilon = 1e-6f, .centered = centered};
        rows.push_back(
            {.op = "norm",
             .label = formatted("{}, centered {}, biased {}", to_string(x.shape), centered, biased),
             .inputs = {x, random.uniform({x.size(-1)}, 0.5, 2), biased ? random.uniform({x.size(-1)}) : Array()},
             .call = [=](const Tensors& in) -> Tensors {
               if (centered) return {layer_norm(in[0], in[1], in[2], attributes.epsilon)};
               return {biased ? normalize(in[0], in[1], in[2], attributes)
                              : rms_norm(in[0], in[1], attributes.epsilon)};
             },
             .reference = [=](const Arrays& in) -> Arrays {
               return {reference::normalize(in[0], in[1], in[2], attributes)};
             },
             .tolerance = centered ? 5e-5 : 1e-6});
      }
    }
  }
}

}  // namespace
}  // namespace treadle::testing
