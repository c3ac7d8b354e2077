#include <mutex>

#include "treadle/backends/cuda/kernel_table.h"

namespace treadle::cuda {

// Each is defined in the file that has its op's name and folder.
using Factory = bool(const Node&, Kernel&);
Factory cast_blocks_kernel, embedding_kernel, projection_kernel;
Factory unary_kernel, binary_kernel, where_kernel, copy_kernel, concatenate_kernel, matmul_kernel;
Factory sum_kernel, max_kernel, argmax_kernel, cumsum_kernel, argsort_kernel;
Factory take_kernel, take_along_kernel, put_kernel, put_along_kernel, activation_kernel, norm_kernel;
Factory rope_kernel, write_cache_kernel, rope_write_cache_kernel, paged_attention_kernel, write_and_attend_kernel;
Factory route_kernel, grouped_linear_kernel, expert_mlp_kernel, mixture_kernel;
Factory causal_convolution_kernel, selective_scan_kernel, gated_delta_kernel, convolved_delta_kernel;
Factory adjust_logits_kernel, mask_logits_kernel, philox_kernel, sample_kernel, token_probabilities_kernel;
// These are in training/.
Factory round_rows_kernel, bf16_product_kernel, packed_attention_kernel, packed_attention_gradient_kernel;
Factory linear_cross_entropy_kernel, norm_gradient_kernel, activation_gradient_kernel, sum_by_index_kernel;
Factory grouped_input_gradient_kernel, grouped_weight_gradient_kernel, head_scan_kernel;
Factory update_kernel, concatenate_many_kernel, joined_product_kernel, column_sums_kernel, mixed_rope_kernel;
Factory mixed_norm_kernel, mixed_norm_gradient_kernel, mixed_activation_kernel, mixed_activation_gradient_kernel;

void register_built_in_kernels() {
  static std::recursive_mutex mutex;  // register_kernel calls back
  static bool started = false;
  const std::scoped_lock lock(mutex);
  if (started) return;
  started = true;

  register_kernel("copy", cast_blocks_kernel);
  register_kernel("embedding", embedding_kernel);
  register_kernel("linear", projection_kernel);
  register_kernel("projection", projection_kernel);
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

  register_kernel("activation", activation_kernel);
  register_kernel("norm", norm_kernel);

  register_kernel("rope", rope_kernel);
  register_kernel("write_cache", write_cache_kernel);
  register_kernel("rope_write_cache", rope_write_cache_kernel);
  register_kernel("paged_attention", paged_attention_kernel);
  register_kernel("write_and_attend", write_and_attend_kernel);
  register_kernel("route", route_kernel);
  register_kernel("grouped_linear", grouped_linear_kernel);
  register_kernel("expert_mlp", expert_mlp_kernel);
  register_kernel("mixture", mixture_kernel);
  register_kernel("causal_convolution", causal_convolution_kernel);
  register_kernel("selective_scan", selective_scan_kernel);
  register_kernel("gated_delta", gated_delta_kernel);
  register_kernel("convolved_delta", convolved_delta_kernel);

  register_kernel("adjust_logits", adjust_logits_kernel);
  register_kernel("philox", philox_kernel);
  register_kernel("sample", sample_kernel);
  register_kernel("mask_logits", mask_logits_kernel);
  register_kernel("token_probabilities", token_probabilities_kernel);

  register_kernel("round_rows", round_rows_kernel);
  register_kernel("bf16_product", bf16_product_kernel);
  register_kernel("packed_attention", packed_attention_kernel);
  register_kernel("packed_attention_gradient", packed_attention_gradient_kernel);
  register_kernel("linear_cross_entropy", linear_cross_entropy_kernel);
  register_kernel("norm_gradient", norm_gradient_kernel);
  register_kernel("activation_gradient", activation_gradient_kernel);
  register_kernel("sum_by_index", sum_by_index_kernel);
  register_kernel("grouped_input_gradient", grouped_input_gradient_kernel);
  register_kernel("grouped_weight_gradient", grouped_weight_gradient_kernel);
  for (const char* op : {"accumulate", "sum_of_squares", "adamw_step"}) register_kernel(op, update_kernel);
  register_kernel("concatenate", concatenate_many_kernel);
  register_kernel("joined_product", joined_product_kernel);
  register_kernel("column_sums", column_sums_kernel);
  for (const char* op : {"head_scan", "head_scan_gradient"}) register_kernel(op, head_scan_kernel);
  // These must be tried before the kernels for f32 alone.
  register_kernel("norm", mixed_norm_kernel);
  register_kernel("norm_gradient", mixed_norm_gradient_kernel);
  register_kernel("activation", mixed_activation_kernel);
  register_kernel("activation_gradient", mixed_activation_gradient_kernel);
  register_kernel("rope", mixed_rope_kernel);
}

}  // namespace treadle::cuda
