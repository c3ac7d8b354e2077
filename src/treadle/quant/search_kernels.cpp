#include "treadle/quant/search_kernels.h"

#include <algorithm>
#include <cmath>

#include "treadle/quant/codec.h"
#include "treadle/quant/group_fit.h"
#include "treadle/quant/narrow_packing.h"

namespace treadle::quant {
namespace {

#ifdef TREADLE_AVX2
using Lanes = float __attribute__((vector_size(32)));
#else
using Lanes = Quad;
#endif

/// How widely to search. On trained weights, three times the trials take only about 2% more off the error.
struct Effort {
  Overshoots overshoots;
  int fewer = 0;  // in a long block: the whole scales to try below and above a group's ideal one
  int more = 0;
  float top_scale = 0;  // in a long block: the whole scale that its largest ideal one gets
};

template <class Format>
constexpr Effort effort_of() {
  if (Format::looks_up) return {.overshoots = {-18, 9, 6, true}, .fewer = 1, .more = 1, .top_scale = 31};
  if (Format::bits == 2) return {.overshoots = {-0.3F, 0.3F, 4}, .fewer = 1, .more = 1, .top_scale = 15};
  if (Format::bits == 3) return {.overshoots = {-0.9F, 0.3F, 6, true}, .fewer = 1, .more = 1, .top_scale = 31};
  if (Format::values == 32) {
    return {.overshoots = Format::affine ? Overshoots{-0.1F, 0.5F, 2} : Overshoots{-1, 0.4F, 5}};
  }
  if (Format::affine) return {.overshoots = {-0.9F, 0.4F, 5}, .fewer = 2, .more = 2, .top_scale = 63};
  return {.overshoots = {}, .fewer = 3, .more = 20, .top_scale = 112};
}

uint16_t to_finite_f16(float value) { return to_f16(std::clamp(value, -largest_f16, largest_f16)); }

/// Small f16 values are far apart, and a factor that rounded down would not let the largest group be reached.
uint16_t f16_at_least(float value) {
  const uint16_t bits = to_finite_f16(value);
  return from_f16(bits) < std::min(value, largest_f16) ? bits + 1 : bits;
}

template <class Format>
void search_short_blocks(const float* values, const float* weights, int count, UnpackedBlock* blocks) {
  using Pass = Groups<Lanes, Format>;
  constexpr Effort effort = effort_of<Format>();
  for (ptrdiff_t first = 0; first < count; first += Pass::lanes) {
    Pass groups;
    groups.load(values + first * Pass::size, weights != nullptr ? weights + first * Pass::size : nullptr);
    const auto grid = groups.fit(effort.overshoots);
    for (int lane = 0; lane < Pass::lanes && first + lane < count; ++lane) {
      UnpackedBlock& block = blocks[first + lane];
      block.scales[0] = 1;
      block.minimums[0] = 1;
      block.scale_factor = to_finite_f16(grid.scale[lane]);
      block.minimum_factor = Format::affine ? to_finite_f16(grid.minimum[lane]) : 0;
      Pass::write_codes(values + (first + lane) * Pass::size, from_f16(block.scale_factor),
                        Format::affine ? from_f16(block.minimum_factor) : 0, block.codes);
    }
  }
}

/// Fits each group freely, takes the two factors from the largest results, and then searches the whole multiples.
template <class Format>
void search_long_block(const float* values, const float* weights, int /*count*/, UnpackedBlock* blocks) {
  UnpackedBlock& block = *blocks;
  using Pass = Groups<Lanes, Format>;
  constexpr Effort effort = effort_of<Format>();
  constexpr ptrdiff_t pass_values = Pass::lanes * Pass::size;
  constexpr int passes = Format::values / pass_values;
  Pass groups[passes];
  typename Pass::Grid ideal[passes];
  float largest_scale = 0;
  float largest_minimum = 0;
  for (int pass = 0; pass < passes; ++pass) {
    groups[pass].load(values + pass * pass_values, weights != nullptr ? weights + pass * pass_values : nullptr);
    ideal[pass] = groups[pass].fit(effort.overshoots);
    for (int lane = 0; lane < Pass::lanes; ++lane) {
      largest_scale = std::max(largest_scale, std::abs(ideal[pass].scale[lane]));
      largest_minimum = std::max(largest_minimum, float{ideal[pass].minimum[lane]});
    }
  }
  block.scale_factor = f16_at_least(largest_scale / effort.top_scale);
  block.minimum_factor = f16_at_least(largest_minimum / effort.top_scale);
  const float scale_factor = from_f16(block.scale_factor);
  const float minimum_factor = from_f16(block.minimum_factor);
  for (int pass = 0; pass < passes; ++pass) {
    const auto whole = groups[pass].snap(ideal[pass], scale_factor, minimum_factor, effort.fewer, effort.more);
    for (int lane = 0; lane < Pass::lanes; ++lane) {
      const ptrdiff_t group = pass * Pass::lanes + lane;
      block.scales[group] = static_cast<int8_t>(whole.scale[lane]);
      block.minimums[group] = static_cast<uint8_t>(whole.minimum[lane]);
      Pass::write_codes(values + group * Pass::size, scale_factor * whole.scale[lane],
                        minimum_factor * whole.minimum[lane], block.codes + group * Pass::size);
    }
  }
}

}  // namespace

#ifdef TREADLE_AVX2
SearchKernel avx2_search_kernel(DType dtype) {
#else
SearchKernel portable_search_kernel(DType dtype) {
#endif
  switch (dtype) {
    case DType::q2_k: return search_long_block<Packing<DType::q2_k>>;
    case DType::q3_k: return search_long_block<Packing<DType::q3_k>>;
    case DType::iq4_nl: return search_short_blocks<Packing<DType::iq4_nl>>;
    case DType::iq4_xs: return search_long_block<Packing<DType::iq4_xs>>;
    case DType::q4_0: return search_short_blocks<Packing<DType::q4_0>>;
    case DType::q4_1: return search_short_blocks<Packing<DType::q4_1>>;
    case DType::q5_0: return search_short_blocks<Packing<DType::q5_0>>;
    case DType::q5_1: return search_short_blocks<Packing<DType::q5_1>>;
    case DType::q4_k: return search_long_block<Packing<DType::q4_k>>;
    case DType::q5_k: return search_long_block<Packing<DType::q5_k>>;
    case DType::q6_k: return search_long_block<Packing<DType::q6_k>>;
    default: return nullptr;
  }
}

}  // namespace treadle::quant
