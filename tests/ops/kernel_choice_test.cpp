// A fused kernel is taken where it can be, and steps aside or follows the strides where an input is a view.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "ops/placing.h"
#include "ops/tables.h"
#include "support/webgpu.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/core/recording.h"

namespace treadle::testing {
namespace {

int64_t values_in(const Row& row) {
  int64_t count = 0;
  for (const Array& x : row.inputs) count += std::ssize(x.values);
  return count;
}

/// Greatest for a small row with many dimensions that a stride can show in.
std::tuple<bool, int64_t, int64_t> merit(const Row& row) {
  const bool is_small = values_in(row) <= 30'000;
  int64_t long_dimensions = 0;
  for (const Array& x : row.inputs) {
    for (const int64_t size : x.shape) long_dimensions += size > 1 ? 1 : size == 0 ? -10 : 0;
  }
  return {is_small, is_small ? long_dimensions : 0, -values_in(row)};
}

/// The best row for each op and kind of inputs.
std::vector<const Row*> typical_rows() {
  std::map<std::string, const Row*> best;
  for (const Row* row : all_rows()) {
    std::string kind = row->op;
    for (const Array& x : row->inputs) {
      kind += " " + std::to_string(static_cast<int>(x.placement));
      if (x.placement == Placement::plain) kind += is_quantized(x.dtype) ? "blocks" : name(x.dtype);
    }
    const Row*& chosen = best[kind];
    if (chosen == nullptr || merit(*row) > merit(*chosen)) chosen = row;
  }
  std::vector<const Row*> rows;
  for (const auto& [kind, row] : best) rows.push_back(row);
  return rows;
}

/// The values `step` apart, in rows with room between them. Each gap holds NaN, or -1.
Tensor spread_out(const Array& x, int64_t step, Backend& backend) {
  const int64_t size = block_bytes(x.dtype);
  const int64_t width = x.size(-1);
  Shape strides(x.shape.size(), step);
  for (size_t i = strides.size() - 1; i > 0; --i)
    strides[i - 1] = strides[i] * x.shape[i] + (i + 1 == strides.size() ? 3 : 0);
  const int64_t pitch = width * step + 3;
  const int64_t count = std::ssize(x.values);
  std::vector<std::byte> bytes((1 + count / width * pitch) * size, std::byte{0xFF});
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(&x.bytes[i * size], size, &bytes[(1 + i / width * pitch + i % width * step) * size]);
  }
  const Tensor all = Tensor::zeros({{std::ssize(bytes) / size}, x.dtype}, backend);
  all.write_bytes(bytes);
  return all.as_strided(x.shape, strides, 1);
}

/// Returns whether the op took the view. It may only refuse it for being one.
bool check_view(const Row& row, const Arrays& expected, size_t index, int64_t step, Backend& backend) {
  Tensors inputs = place(row.inputs, backend);
  write_inputs(row.inputs, inputs);
  inputs[index] = spread_out(row.inputs[index], step, backend);
  const double tolerance = std::max(row.tolerance, backend.name() == "cpu" ? 0 : row.gpu_tolerance);
  SCOPED_TRACE(row.op + " (" + row.label + "), input " + std::to_string(index) + " in steps of " +
               std::to_string(step));
  try {
    EXPECT_EQ(compare(read(row.call(inputs)), expected, tolerance), "");
    return true;
  } catch (const Error& error) {
    const std::string message = error.what();
    EXPECT_NE(message.find("strided"), std::string::npos) << message;
    return false;
  }
}

void check_views(Backend& backend, const std::function<bool(const Row&)>& suits) {
  int taken = 0;
  int refused = 0;
  for (const Row* row : typical_rows()) {
    if (!suits(*row) || values_in(*row) > 100'000) continue;
    const Arrays expected = row->reference(row->inputs);
    for (size_t i = 0; i < std::min<size_t>(row->inputs.size(), 16); ++i) {  // longer lists repeat their kinds
      const Array& x = row->inputs[i];
      if (x.placement != Placement::plain || is_quantized(x.dtype) || x.values.size() < 2) continue;
      for (const int64_t step : {1, 2}) ++(check_view(*row, expected, i, step, backend) ? taken : refused);
    }
  }
  EXPECT_GT(taken, 4 * refused);
}

/// For an op, a part of the labels of those rows that its kernel may decline.
using Declined = std::multimap<std::string_view, std::string_view>;

void expect_kernels(Backend& backend, const Declined& declined, std::initializer_list<std::string_view> ops) {
  const std::vector<const Row*> rows = all_rows();
  for (const std::string_view op : ops) {
    const auto [first, end] = declined.equal_range(op);
    int taken = 0;
    for (const Row* row : rows) {
      if (row->op != op || (backend.name() == "webgpu" && !suits_webgpu(*row))) continue;
      const Tensors inputs = place(row->inputs, backend);
      const Recording recording(backend);
      row->call(inputs);
      const auto excuses = [&](const auto& entry) { return row->label.find(entry.second) != std::string::npos; };
      if (std::ranges::any_of(recording.steps, [&](const Step& step) { return step.node.op->name == op; })) {
        ++taken;
      } else if (std::none_of(first, end, excuses)) {
        ADD_FAILURE() << op << " (" << row->label << ") is left to its composite.";
      }
    }
    EXPECT_GT(taken, 0) << op;
  }
}

TEST(Views, ChangeNoResultOnTheCpu) {
  check_views(*cpu::make_backend({.threads = 1}), [](const Row&) { return true; });
}

TEST(WebGpuViews, ChangeNoResult) {
  NEEDS_WEBGPU();
  check_views(*shared_webgpu(), suits_webgpu);
}

// A composite gives the same values, so no row would miss a kernel.
TEST(FusedKernels, AreTakenOnTheCpu) {
  const Declined declined = {{"causal_convolution", "11 taps"},
                             {"linear_input_gradient", " [5, "},
                             {"low_rank", "plain"},
                             {"write_cache", "plain"}};
  expect_kernels(*cpu::make_backend({.threads = 1}), declined,
                 {"abs",
                  "accumulate",
                  "activation",
                  "activation_gradient",
                  "adamw_step",
                  "adjust_logits",
                  "causal_convolution",
                  "cumulative",
                  "embedding",
                  "expert_mlp",
                  "fold",
                  "gated_delta",
                  "grouped_input_gradient",
                  "grouped_linear",
                  "grouped_weight_gradient",
                  "head_scan",
                  "hessian_update",
                  "linear",
                  "linear_cross_entropy",
                  "linear_input_gradient",
                  "low_rank",
                  "mask_logits",
                  "norm",
                  "norm_gradient",
                  "packed_attention",
                  "paged_attention",
                  "pairwise_distances",
                  "projection",
                  "random",
                  "read_cache",
                  "rope",
                  "rope_write_cache",
                  "route",
                  "sample",
                  "selective_scan",
                  "sum_by_index",
                  "sum_of_squares",
                  "token_probabilities",
                  "unfold",
                  "write_cache"});
}

TEST(WebGpuFusedKernels, AreTaken) {
  NEEDS_WEBGPU();
  const Declined declined = {{"embedding", "placement 1"},
                             {"expert_mlp", "q5_k q8_0"},
                             {"grouped_linear", "9 of f32"},
                             {"linear", "plain"},
                             {"linear_input_gradient", " [5, "},
                             {"linear_input_gradient", "an earlier gradient"},
                             {"linear_input_gradient", "before an add"},
                             {"projection", ", activation "},
                             {"read_cache", "plain true"},
                             {"write_cache", "plain"}};
  expect_kernels(*shared_webgpu(), declined,
                 {"acceptance_probabilities",
                  "activation",
                  "adjust_logits",
                  "causal_convolution",
                  "embedding",
                  "expected_tokens",
                  "expert_mlp",
                  "gated_delta",
                  "grouped_linear",
                  "head_scan",
                  "linear",
                  "linear_input_gradient",
                  "mask_logits",
                  "norm",
                  "paged_attention",
                  "projection",
                  "read_cache",
                  "rope",
                  "rope_write_cache",
                  "route",
                  "sample",
                  "selective_scan",
                  "token_probabilities",
                  "verify_draft",
                  "write_cache"});
}

}  // namespace
}  // namespace treadle::testing
