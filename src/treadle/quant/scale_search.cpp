#include "treadle/quant/scale_search.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/quant/pack.h"
#include "treadle/quant/search_kernels.h"

namespace treadle::quant {
namespace {

SearchKernel find_kernel(DType dtype) {
#ifdef __x86_64__
  static const bool has_avx2 = __builtin_cpu_supports("avx2") && environment("TREADLE_CPU") != "portable";
  if (has_avx2) return avx2_search_kernel(dtype);
#endif
  return portable_search_kernel(dtype);
}

/// Refuses what the format's f16 factors cannot reach, among `search_values` values.
void require_in_range(const BlockFormat& format, const float* values) {
  const int lowest = format.levels != nullptr ? format.levels[0] : 0;
  const int reach = format.largest_scale * (format.affine ? 1 : format.zero - lowest);
  const float most = largest_f16 * static_cast<float>(reach);
  const auto fits = [most](float value) { return std::abs(value) <= most; };
  int fitting = 0;
  for (int i = 0; i < search_values; ++i) fitting += fits(values[i]) ? 1 : 0;
  if (fitting < search_values) {
    fail(ErrorKind::numeric, "The value {} cannot be quantized: {} holds finite values up to {} in size.",
         *std::find_if_not(values, values + search_values, fits), name(format.dtype), most);
  }
}

/// Each block's largest weight becomes 1. None is 0, so that a column which calibration never saw stays near its value.
void normalize(const float* importance, int block_values, int count, float* weights) {
  constexpr float least = 1e-5F;
  std::fill_n(weights, search_values, 1.0F);
  for (int first = 0; first < count; first += block_values) {
    const float largest = *std::max_element(importance + first, importance + first + block_values);
    for (int i = first; largest > 0 && i < first + block_values; ++i) {
      weights[i] = std::max(importance[i] / largest, least);
    }
  }
}

}  // namespace

bool can_search(DType dtype) { return find_kernel(dtype) != nullptr; }

void search_blocks(const BlockFormat& format, std::span<const float> values, const float* importance,
                   UnpackedBlock* blocks) {
  const SearchKernel run = find_kernel(format.dtype);
  if (run == nullptr || values.size() > search_values || values.size() % format.values != 0) {
    fail(ErrorKind::invalid_argument, "There is no search for {} values of {}.", values.size(), name(format.dtype));
  }
  const auto count = static_cast<int>(values.size());
  if (count == 0) return;
  float padded[search_values];
  if (count < search_values) std::fill(std::ranges::copy(values, padded).out, std::end(padded), 0.0F);
  const float* whole = count < search_values ? padded : values.data();
  require_in_range(format, whole);
  float weights[search_values];
  if (importance != nullptr) normalize(importance, format.values, count, weights);
  run(whole, importance != nullptr ? weights : nullptr, count / format.values, blocks);
}

void encode_searched(const BlockFormat& format, std::span<const float> values, const float* importance,
                     std::byte* bytes) {
  for (size_t first = 0; first < values.size(); first += search_values) {
    const auto part = values.subspan(first, std::min<size_t>(search_values, values.size() - first));
    UnpackedBlock blocks[search_values / 32];
    search_blocks(format, part, importance != nullptr ? importance + first : nullptr, blocks);
    for (size_t i = 0; i < part.size() / format.values; ++i, bytes += format.bytes) pack(format, blocks[i], bytes);
  }
}

}  // namespace treadle::quant
