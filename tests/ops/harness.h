// The one harness for ops. A table is a test; each of its rows runs on every target, eagerly and as a replayed program.
//
//   OP_TABLE(Softmax) {
//     rows.push_back({.op = "softmax",
//                     .label = "odd width",
//                     .inputs = {random.uniform({3, 7})},
//                     .call = [](const Tensors& in) -> Tensors { return {softmax(in[0])}; },
//                     .reference = [](const Arrays& in) -> Arrays { return {softmax_in_float64(in[0])}; },
//                     .tolerance = 1e-6});
//   }
//
// A row also checks the gradient of each plain float input, against differences of its reference. An op with float
// inputs and outputs needs such a row, or a NO_GRADIENT line.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "ops/array.h"

namespace treadle::testing {

using Tensors = std::vector<Tensor>;

struct Row {
  std::string op;  // the registered name
  std::string label;
  Arrays inputs;
  /// Runs under capture too, when the plain inputs are still zeros. An in-place op returns what it changed.
  std::function<Tensors(const Tensors& inputs)> call;
  /// Shapes and dtypes must match too.
  std::function<Arrays(const Arrays& inputs)> reference;
  /// The relative L2 error of each slice along the first dimension; of the whole, for one dimension. 0 asks for
  /// equality. NaN and infinities must be where the reference has them.
  double tolerance = 0;
  /// Optional: one token's outputs, computed by itself after `call`. On the CPU they must be its slices of `call`'s,
  /// bit for bit; on a GPU, within the tolerance.
  std::function<Tensors(const Tensors& inputs, int64_t token)> alone;
  /// Where a GPU's kernel rounds more, as tensor cores do. The larger of the two tolerances holds there.
  double gpu_tolerance = 0;
  /// Likewise, but only for Hopper's warpgroups, so that the other kernels stay held to less.
  double warpgroup_tolerance = 0;
  /// For a primitive that only the CPU has: a GPU is not asked to run the row.
  bool cpu_only = false;
  /// Float inputs that have no gradient, such as a pool that the op writes.
  std::vector<int> constants;
  /// Why this row's gradient is not checked, such as a reference that does not read its inputs.
  std::string no_gradient;
  /// Of the gradient's relative error, where the default of 2e-4 is too tight.
  double gradient_tolerance = 0;
  /// Ops that only gradient rules use. This row's gradient must run them, and they then need no rows of their own.
  std::vector<std::string> gradient_ops;
};

using Rows = std::vector<Row>;

/// Makes the tests Ops.NAME, Gradients.NAME, and NAME in two suites for each of CUDA and WebGPU, of the rows that
/// `fill` adds.
bool register_table(const char* name, void (*fill)(Rows& rows, Random& random), const char* file, int line);

/// States why these ops need no gradient check.
bool register_no_gradient(const char* reason, std::initializer_list<const char*> ops);

}  // namespace treadle::testing

/// NO_GRADIENT(Caches, "only inference has a cache", "write_cache", "rope_write_cache");
#define NO_GRADIENT(name, reason, ...) \
  const bool no_gradient_##name = ::treadle::testing::register_no_gradient(reason, {__VA_ARGS__})

#define OP_TABLE(name)                                                                                \
  void fill_##name(::treadle::testing::Rows& rows, ::treadle::testing::Random& random);               \
  const bool has_##name = ::treadle::testing::register_table(#name, fill_##name, __FILE__, __LINE__); \
  void fill_##name(::treadle::testing::Rows& rows, [[maybe_unused]] ::treadle::testing::Random& random)
