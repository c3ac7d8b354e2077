#include "treadle/backends/webgpu/kernels/few_plan.h"

#include <algorithm>

#include "treadle/backends/webgpu/kernels/weights.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t lanes = 8;                // of a team
constexpr int64_t least_large = 1 << 19;    // weights
constexpr int64_t most_stages = 7;          // a whole slab, with 512 threads
constexpr int64_t int8_slab_units = 448;    // 21 KiB
constexpr int64_t float_slab_quads = 1024;  // 16 KiB
// Each workgroup stages the whole input, so there are hardly more of them than a large GPU has multiprocessors.
constexpr int64_t wave_groups = 128;

}  // namespace

FewPlan::FewPlan(const Properties& properties, const Tensor& weight, const Work& work)
    : is_large(work.rows * weight.size(1) >= least_large), most_chunks(properties.subgroups ? 1024 : 256) {
  const RowLayout layout(weight.dtype(), weight.size(1));
  const bool int8 = uses_int8(properties, weight);
  if (is_large) {
    if (properties.subgroups && properties.most_threads >= 512) threads = 512;
    if (int8 || is_float(weight.dtype())) depth = 4;
    buffers = 2;
  }
  slab_units = int8 ? int8_slab_units : float_slab_quads / layout.unit_quads();
  const int64_t all_chunks = std::max<int64_t>(1, divide_up(layout.units(), lanes * depth));
  chunks = divide_up(all_chunks, divide_up(all_chunks, slab_units / (lanes * depth)));
  if (is_large) {
    slab_units = chunks * lanes * depth;
    stages = std::min(most_stages, divide_up(std::min(layout.units(), slab_units) * layout.unit_quads(), threads));
  }

  const int64_t row_chunks = work.is_gated ? 2 * chunks : chunks;
  const int64_t least_rows = divide_up(threads / lanes / 2, row_chunks);  // for half of the teams
  const int64_t most_rows = std::min<int64_t>(threads, most_chunks / row_chunks);
  const int64_t all_rows = work.rows * work.tokens;
  const int64_t groups = round_up(divide_up(all_rows, most_rows), wave_groups);
  tile_rows = std::min(most_rows, std::max(least_rows, divide_up(all_rows, groups)));
}

void FewPlan::describe(Dispatch& dispatch) const {
  dispatch.constant("DEPTH", depth)
      .constant("BUFFERS", buffers)
      .constant("STAGES", stages)
      .constant("TEAM_EIGHTHS", threads / lanes / 8)
      .constant("SLAB_UNITS", slab_units)
      .constant("CHUNKS", most_chunks)
      .number("chunks", chunks)
      .number("inverse_chunks", divide_up(1 << 20, chunks))
      .number("tile_rows", tile_rows);
}

}  // namespace treadle::webgpu
