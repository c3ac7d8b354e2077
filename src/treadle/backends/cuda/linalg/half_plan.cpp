#include <algorithm>
#include <limits>

#include "treadle/backends/cuda/linalg/half_product.h"
#include "treadle/ops/elementwise/activation.h"

namespace treadle::cuda {
namespace {

// Times are in cycles of an H100.
constexpr double card_bytes_per_cycle = 1600;    // from main memory
constexpr double block_bytes_per_cycle = 44;     // into one multiprocessor
constexpr double cached_bytes_per_cycle = 1000;  // written to L2 and read again
constexpr double unpacking_cycles = 510;         // for a slab of a band
constexpr double finishing_cycles = 4500;        // one more kernel
constexpr int most_parts = 16;

double estimate_cycles(const HalfShape& shape, const HalfPlan& plan, const Properties& properties) {
  const UnitShape unit = unit_shape(shape.matrix.dtype);
  const int unit_slabs = column_values(unit.form) / slab_values;
  const double weight_bytes = static_cast<double>(band_tiles) * unit.bytes / unit_slabs;
  const double slab = std::max(unpacking_cycles + 6.5 * plan.band_tokens,
                               (weight_bytes + plan.band_tokens * slab_bytes / 2.0) / block_bytes_per_cycle);
  const double job = divide_up(shape.matrix.columns(), plan.parts) * unit_slabs * slab + 500 + 40 * plan.band_tokens;
  const int64_t jobs = int64_t{plan.bands} * plan.parts * divide_up(shape.tokens, plan.band_tokens);
  const auto waves = static_cast<double>(divide_up<int64_t>(jobs, properties.multiprocessors));
  const double reading = weight_bytes * slabs_of(shape.matrix) * plan.bands / card_bytes_per_cycle;
  const auto left = static_cast<double>(part_sum_bytes(plan, shape.tokens));
  // Reading and multiplying overlap only in part.
  return std::max(waves * job, reading) + std::min(waves * job, reading) / 2 +
         (plan.finishes ? 0 : finishing_cycles + left / cached_bytes_per_cycle);
}

}  // namespace

std::optional<HalfOrder> half_order(DType dtype) {
  if (dtype == DType::f32) return std::nullopt;
  return column_values(unit_shape(dtype).form) == slab_values ? HalfOrder::plain : HalfOrder::interleaved;
}

bool jobs_can_gate(Activation activation) {
  return activation == Activation::silu || activation == Activation::gelu_tanh;
}

HalfPlan plan_halves(const HalfShape& shape, const Properties& properties) {
  // Only the parts change the order of a sum.
  const int part_limit = properties.deterministic ? 1 : std::clamp(shape.matrix.columns(), 1, most_parts);
  const bool can_finish = !shape.activation || (shape.gated && jobs_can_gate(*shape.activation));
  HalfPlan best;
  double least = std::numeric_limits<double>::infinity();
  const int step = unit_shape(shape.matrix.dtype).set == FormatSet::common ? 2 : 4;
  for (int band_tokens = most_band_tokens; band_tokens >= least_band_tokens; band_tokens /= step) {
    for (int parts = 1; parts <= part_limit; ++parts) {
      const HalfPlan plan = {band_tokens, parts, parts == 1 && can_finish, shape.bands};
      if (const double cycles = estimate_cycles(shape, plan, properties); cycles < least) {
        least = cycles;
        best = plan;
      }
    }
  }
  return best;
}

}  // namespace treadle::cuda
