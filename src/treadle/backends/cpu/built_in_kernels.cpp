#include <mutex>

#include "treadle/backends/cpu/kernel_table.h"

namespace treadle::cpu {

// Each is defined in the file that has its op's name and folder.
using Factory = bool(const Node&, Kernel&);
Factory unary_kernel, binary_kernel, where_kernel, copy_kernel, concatenate_kernel, matmul_kernel;
Factory sum_kernel, max_kernel, argmax_kernel, cumsum_kernel, argsort_kernel;
Factory take_kernel, take_along_kernel, put_kernel, put_along_kernel;
Factory sum_by_index_kernel, accumulate_kernel, hessian_update_kernel;
Factory activation_kernel, norm_kernel, embedding_kernel, projection_kernel, rope_kernel;
Factory low_rank_kernel;
Factory read_cache_kernel, write_cache_kernel, rope_write_cache_kernel, paged_attention_kernel;
Factory packed_attention_kernel, packed_attention_gradient_kernel, linear_cross_entropy_kernel;
Factory linear_input_gradient_kernel, norm_gradient_kernel, activation_gradient_kernel;
Factory route_kernel, grouped_linear_kernel, expert_mlp_kernel;
Factory causal_convolution_kernel, selective_scan_kernel, gated_delta_kernel;
Factory plain_grouped_linear_kernel, grouped_input_gradient_kernel, grouped_weight_gradient_kernel;
Factory head_scan_kernel, head_scan_gradient_kernel;
Factory adamw_step_kernel, sum_of_squares_kernel, unfold_kernel, fold_kernel;
Factory adjust_logits_kernel, mask_logits_kernel, philox_kernel, sample_kernel, token_probabilities_kernel;
Factory double_sum_kernel, double_max_kernel, double_matmul_kernel, integer_matmul_kernel, math_kernel,
    cumulative_kernel;
Factory distances_kernel, fft_kernel, random_kernel, lu_kernel, cholesky_kernel, solve_kernel, solve_triangular_kernel;
Factory qr_kernel, svd_kernel, symmetric_eigen_kernel, eigen_kernel;

namespace {

void register_numerics_kernels() {
  register_kernel("sum", double_sum_kernel);
  register_kernel("max", double_max_kernel);
  register_kernel("matmul", double_matmul_kernel);
  register_kernel("matmul", integer_matmul_kernel);
  for (const char* op : {"abs", "floor", "ceil", "round", "trunc", "expm1", "log1p", "log2", "log10", "tan", "asin",
                         "acos", "atan", "sinh", "cosh", "power", "atan2", "hypot"}) {
    register_kernel(op, math_kernel);
  }
  register_kernel("cumulative", cumulative_kernel);
  register_kernel("pairwise_distances", distances_kernel);
  register_kernel("fft", fft_kernel);
  register_kernel("random", random_kernel);
  register_kernel("lu", lu_kernel);
  register_kernel("cholesky", cholesky_kernel);
  register_kernel("solve", solve_kernel);
  register_kernel("solve_triangular", solve_triangular_kernel);
  register_kernel("qr", qr_kernel);
  register_kernel("svd", svd_kernel);
  register_kernel("symmetric_eigen", symmetric_eigen_kernel);
  register_kernel("eigen", eigen_kernel);
}

}  // namespace

void register_built_in_kernels() {
  static std::recursive_mutex mutex;  // register_kernel calls back
  static bool started = false;
  const std::scoped_lock lock(mutex);
  if (started) return;
  started = true;

  for (const char* op : {"exp", "log", "sqrt", "tanh", "erf", "sin", "cos"}) register_kernel(op, unary_kernel);
  for (const char* op : {"add", "subtract", "multiply", "maximum", "minimum", "divide", "floor_divide", "remainder",
                         "equal", "less", "less_equal", "logical_and", "logical_or"}) {
    register_kernel(op, binary_kernel);
  }
  register_kernel("where", where_kernel);
  register_kernel("copy", copy_kernel);
  register_kernel("concatenate", concatenate_kernel);
  register_kernel("matmul", matmul_kernel);
  register_kernel("sum", sum_kernel);
  register_kernel("max", max_kernel);
  register_kernel("argmax", argmax_kernel);
  register_kernel("cumsum", cumsum_kernel);
  register_kernel("argsort", argsort_kernel);
  register_kernel("take", take_kernel);
  register_kernel("take_along", take_along_kernel);
  register_kernel("put", put_kernel);
  register_kernel("put_along", put_along_kernel);
  register_kernel("sum_by_index", sum_by_index_kernel);
  register_kernel("accumulate", accumulate_kernel);
  register_kernel("hessian_update", hessian_update_kernel);
  register_numerics_kernels();

  register_kernel("activation", activation_kernel);
  register_kernel("norm", norm_kernel);
  register_kernel("embedding", embedding_kernel);
  register_kernel("linear", projection_kernel);
  register_kernel("projection", projection_kernel);
  register_kernel("low_rank", low_rank_kernel);
  register_kernel("rope", rope_kernel);
  register_kernel("read_cache", read_cache_kernel);
  register_kernel("write_cache", write_cache_kernel);
  register_kernel("rope_write_cache", rope_write_cache_kernel);
  register_kernel("paged_attention", paged_attention_kernel);

  register_kernel("packed_attention", packed_attention_kernel);
  register_kernel("packed_attention_gradient", packed_attention_gradient_kernel);
  register_kernel("linear_cross_entropy", linear_cross_entropy_kernel);
  register_kernel("linear_input_gradient", linear_input_gradient_kernel);
  register_kernel("norm_gradient", norm_gradient_kernel);
  register_kernel("activation_gradient", activation_gradient_kernel);

  register_kernel("route", route_kernel);
  register_kernel("grouped_linear", grouped_linear_kernel);
  register_kernel("grouped_linear", plain_grouped_linear_kernel);
  register_kernel("grouped_input_gradient", grouped_input_gradient_kernel);
  register_kernel("grouped_weight_gradient", grouped_weight_gradient_kernel);
  register_kernel("expert_mlp", expert_mlp_kernel);
  register_kernel("causal_convolution", causal_convolution_kernel);
  register_kernel("selective_scan", selective_scan_kernel);
  register_kernel("gated_delta", gated_delta_kernel);
  register_kernel("head_scan", head_scan_kernel);
  register_kernel("head_scan_gradient", head_scan_gradient_kernel);

  register_kernel("adamw_step", adamw_step_kernel);
  register_kernel("sum_of_squares", sum_of_squares_kernel);
  register_kernel("unfold", unfold_kernel);
  register_kernel("fold", fold_kernel);

  register_kernel("adjust_logits", adjust_logits_kernel);
  register_kernel("mask_logits", mask_logits_kernel);
  register_kernel("token_probabilities", token_probabilities_kernel);
  register_kernel("philox", philox_kernel);
  register_kernel("sample", sample_kernel);
}

}  // namespace treadle::cpu
