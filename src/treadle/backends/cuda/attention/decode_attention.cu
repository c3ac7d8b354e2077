#include "treadle/backends/cuda/attention/decode_attention.cuh"

namespace treadle::cuda {
namespace {

DecodeKernel kernel_for(const TileWidths& widths) {
  switch (widths.key) {
    case 64: return decode_attention<64, 64, DType::f16, false>;
    case 128: return decode_attention<128, 128, DType::f16, false>;
    case 256: return decode_attention<256, 256, DType::f16, false>;
    default: return decode_attention<576, 256, DType::f16, false>;
  }
}

}  // namespace

void launch_decode_attention(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan,
                             const Stream& stream) {
  // A multiprocessor has room for two blocks of overlapping kernels. Unless this one holds a place on each until the
  // previous kernel ends, some get two blocks of the next product, and of every one after it.
  const int blocks = max(plan.shares * plan.columns, stream.properties.hopper ? stream.properties.multiprocessors : 1);
  launch(plan.whole_heads ? whole_decode_kernel(problem.keys) : kernel_for(plan.widths),
         {.grid = dim3(blocks),
          .block = dim3(DecodePlan::warps(plan.widths.key) * warp_size),
          .shared_bytes = static_cast<size_t>(plan.shared_bytes()),
          .overlap = true},
         stream, problem, fresh, plan);
}

}  // namespace treadle::cuda
