#include "treadle/backends/webgpu/kernel.h"
#include "treadle/core/kernel_table.h"

namespace treadle::webgpu {

// Each is defined in kernels/.
using Factory = bool(const Node&, Kernel&);
Factory unary_kernel, binary_kernel, where_kernel, activation_kernel, copy_kernel, concatenate_kernel;
Factory reduce_kernel, cumsum_kernel, norm_kernel;
Factory take_kernel, take_along_kernel, put_kernel, put_along_kernel, argsort_kernel;
Factory matmul_kernel, embedding_kernel, projection_kernel, linear_input_gradient_kernel;
Factory route_kernel, grouped_linear_kernel, expert_mlp_kernel;
Factory causal_convolution_kernel, head_scan_kernel, selective_scan_kernel, gated_delta_kernel;
Factory acceptance_probabilities_kernel, expected_tokens_kernel, verify_draft_kernel;
Factory rope_kernel, read_cache_kernel, write_cache_kernel, rope_write_cache_kernel;
Factory paged_attention_kernel, write_and_attend_kernel;
Factory philox_kernel, sample_kernel, mask_logits_kernel, adjust_logits_kernel;

namespace {

struct Table : KernelTable<KernelFactory> {
  Table() {
    for (const char* op : {"exp", "log", "sqrt", "tanh", "erf", "sin", "cos"}) add(op, unary_kernel);
    for (const char* op : {"add", "subtract", "multiply", "maximum", "minimum", "divide", "floor_divide", "remainder",
                           "equal", "less", "less_equal", "logical_and", "logical_or"}) {
      add(op, binary_kernel);
    }
    for (const char* op : {"sum", "max", "argmax"}) add(op, reduce_kernel);
    add("where", where_kernel);
    add("copy", copy_kernel);
    add("concatenate", concatenate_kernel);
    add("cumsum", cumsum_kernel);
    add("take", take_kernel);
    add("take_along", take_along_kernel);
    add("put", put_kernel);
    add("put_along", put_along_kernel);
    add("argsort", argsort_kernel);
    add("matmul", matmul_kernel);
    add("philox", philox_kernel);

    add("activation", activation_kernel);
    add("norm", norm_kernel);
    add("embedding", embedding_kernel);
    add("linear", projection_kernel);
    add("projection", projection_kernel);
    add("linear_input_gradient", linear_input_gradient_kernel);
    add("rope", rope_kernel);
    add("read_cache", read_cache_kernel);
    add("write_cache", write_cache_kernel);
    add("rope_write_cache", rope_write_cache_kernel);
    add("paged_attention", paged_attention_kernel);
    add("write_and_attend", write_and_attend_kernel);

    add("route", route_kernel);
    add("grouped_linear", grouped_linear_kernel);
    add("expert_mlp", expert_mlp_kernel);
    add("causal_convolution", causal_convolution_kernel);
    add("head_scan", head_scan_kernel);
    add("selective_scan", selective_scan_kernel);
    add("gated_delta", gated_delta_kernel);

    add("acceptance_probabilities", acceptance_probabilities_kernel);
    add("expected_tokens", expected_tokens_kernel);
    add("verify_draft", verify_draft_kernel);
    add("sample", sample_kernel);
    add("token_probabilities", sample_kernel);
    add("mask_logits", mask_logits_kernel);
    add("adjust_logits", adjust_logits_kernel);
  }
};

Table& table() {
  static Table instance;
  return instance;
}

}  // namespace

std::unique_ptr<Kernel> find_kernel(const Node& node, Backend& backend, const Properties& properties) {
  if (has_numerics_dtype(node)) return nullptr;
  for (const KernelFactory factory : table().find(node.op->name)) {
    auto kernel = std::make_unique<Kernel>(backend, properties);
    if (factory(node, *kernel)) return kernel;
  }
  return nullptr;
}

}  // namespace treadle::webgpu
