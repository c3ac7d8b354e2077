// Neighbouring rows with one choice go through `linear`'s routines together, so that the sums are the composite's.
#include "treadle/ops/linalg/low_rank.h"

#include <algorithm>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/scratch.h"

namespace treadle::cpu {
namespace {

constexpr int64_t most_run_tokens = 48;

struct LowRankKernel {
  /// out = x weight^T + residual, for a packed weight.
  void multiply(const float* x, int tokens, const Tensor& weight, const float* residual, float* out) const {
    const Multiplier multiplier = routines.multiplier(DType::f32, nullptr);
    const int64_t rows = weight.size(0);
    const int64_t width = weight.size(1);
    const size_t bytes = multiplier.form->bytes;
    const int64_t chunk_count = (width + chunk_values - 1) / chunk_values * tokens;
    auto* chunks = reinterpret_cast<std::byte*>(scratch<ChunkForm>(chunk_count * bytes / sizeof(float)));
    for (int token = 0; token < tokens; ++token) {
      multiplier.form->prepare(x + token * width, width, chunks + token * bytes, tokens * bytes);
    }
    const int64_t height = routines.panel_rows;
    const int64_t panel_bytes = Panels(DType::f32, width, routines.panel_rows).bytes();
    float* sums = scratch<PanelProduct>(tokens * height);
    for (int64_t row = 0; row < rows; row += height) {
      multiplier.multiply({.panel = weight.host_data() + row / height * panel_bytes,
                           .width = width,
                           .chunks = chunks,
                           .chunk_stride = tokens * bytes,
                           .tokens = tokens,
                           .sums = sums});
      routines.finish_panel({.sums = sums,
                             .residual = residual != nullptr ? residual + row : nullptr,
                             .out = out + row,
                             .stride = rows,
                             .tokens = tokens,
                             .rows = static_cast<int>(std::min(height, rows - row))});
    }
  }

  void add_run(int64_t first, int tokens, int32_t choice) const {
    const int64_t width = y.size(1);
    const float* before = data<float>(y) + first * width;
    float* after = data<float>(result) + first * width;
    if (choice < 0 || choice >= std::ssize(terms) || !terms[choice].down.defined()) {
      std::copy_n(before, tokens * width, after);
      return;
    }
    const LowRank& term = terms[choice];
    const int64_t count = tokens * term.down.size(0);
    float* narrow = scratch<LowRank>(count);
    multiply(data<float>(x) + first * x.size(1), tokens, term.down, nullptr, narrow);
    for (int64_t i = 0; i < count; ++i) narrow[i] *= term.scale;
    multiply(narrow, tokens, term.up, before, after);
  }

  void operator()(Range range) const {
    const int32_t* choice = data<int32_t>(choices);
    for (int64_t first = range.begin, end = first; first < range.end; first = end) {
      while (end < std::min(range.end, first + most_run_tokens) && choice[end] == choice[first]) ++end;
      add_run(first, static_cast<int>(end - first), choice[first]);
    }
  }

  const Routines& routines;
  Tensor y;
  Tensor x;
  Tensor choices;
  Tensor result;
  std::vector<LowRank> terms;
};

}  // namespace

bool low_rank_kernel(const Node& node, Kernel& kernel) {
  const LowRankKernel work = {kernel.routines(), node.inputs[0],  node.inputs[1],
                              node.inputs[2],    node.outputs[0], low_rank_terms(node)};
  if (!is_dense(work.y) || !is_dense(work.x) || !is_dense(work.choices)) return false;
  int64_t most_values = 0;
  for (const LowRank& term : work.terms) {
    if (!term.down.defined()) continue;
    if (term.down.layout() != Layout::matrix || term.up.layout() != Layout::matrix) return false;
    most_values = std::max(most_values, term.down.count() + term.up.count());
  }
  kernel.add_loop(work.y.size(0), most_values / 4, work);
  return true;
}

}  // namespace treadle::cpu
