// The bit packing of each format. These run over every weight at load, so each loop has a fixed count and reads and
// writes memory that cannot overlap: that is what the compiler needs to vectorize it at -O2.
#include "treadle/quant/block_format.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle::quant {
namespace {

static_assert(std::endian::native == std::endian::little, "Weight files are little-endian, and are used in place.");

using Bytes = const uint8_t* __restrict;
using Codes = uint8_t* __restrict;

const uint8_t* unsigned_bytes(const std::byte* bytes) { return reinterpret_cast<const uint8_t*>(bytes); }

template <class Word>
Word load(const std::byte* bytes) {
  Word word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// Byte i holds code i in its low half and code i + count in its high half.
template <int count>
inline void split_nibbles(Bytes packed, Codes codes) {
  for (int i = 0; i < count; ++i) {
    codes[i] = packed[i] & 15;
    codes[i + count] = packed[i] >> 4;
  }
}

/// For each byte, its eight bits spread to bit 4 of eight bytes.
constexpr auto fifth_bits = [] {
  std::array<uint64_t, 256> table{};
  for (uint64_t byte = 0; byte < table.size(); ++byte) {
    for (int bit = 0; bit < 8; ++bit) table[byte] |= (byte >> bit & 1) << (8 * bit + 4);
  }
  return table;
}();

/// Q4_0, Q4_1, Q5_0 and Q5_1: f16 scale | f16 offset if affine | 32 fifth bits if there are five | 16 bytes of nibbles.
template <int bits, bool affine>
void unpack_small(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
  out.scale_factor = load<uint16_t>(block);
  out.scales[0] = 1;
  if constexpr (affine) {
    out.minimum_factor = load<uint16_t>(block + 2) ^ 0x8000;  // the file's offset is added, a minimum subtracted
    out.minimums[0] = 1;
  }
  const uint8_t* rest = unsigned_bytes(block) + (affine ? 4 : 2);
  split_nibbles<16>(rest + (bits == 5 ? 4 : 0), out.codes);
  if constexpr (bits == 5) {
    const uint64_t words[4] = {fifth_bits[rest[0]], fifth_bits[rest[1]], fifth_bits[rest[2]], fifth_bits[rest[3]]};
    const auto high = std::bit_cast<std::array<uint8_t, 32>>(words);
#pragma GCC unroll 2
    for (int i = 0; i < 32; ++i) out.codes[i] |= high[i];
  }
}

/// f16 scale | 32 signed bytes.
void unpack_q8_0(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
  out.scale_factor = load<uint16_t>(block);
  out.scales[0] = 1;
  for (int i = 0; i < 32; ++i) out.codes[i] = unsigned_bytes(block)[2 + i] ^ 0x80;
}

/// Twice the values of a 4-bit float (a sign, two bits of exponent and one of mantissa), plus 12.
constexpr uint8_t fp4_levels[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

/// The scale's exponent | 16 bytes of nibbles.
void unpack_mxfp4(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
  out.scale_factor = unsigned_bytes(block)[0];
  out.scales[0] = 1;
  split_nibbles<16>(unsigned_bytes(block) + 1, out.codes);
}

/// Eight scales and eight minimums of six bits. Those of groups 0-3 are the low bits of the first two words. Those of
/// groups 4-7 take their low four bits from the third word, and their high two from the top of the first two.
inline void unpack_scales_and_minimums(const std::byte* packed, UnpackedBlock& out) {
  const auto six_bits = [](uint32_t word, uint32_t nibbles) {
    return (word & 0x3f3f3f3f) | uint64_t{(nibbles & 0x0f0f0f0f) | (word >> 2 & 0x30303030)} << 32;
  };
  const uint64_t scales = six_bits(load<uint32_t>(packed), load<uint32_t>(packed + 8));
  const uint64_t minimums = six_bits(load<uint32_t>(packed + 4), load<uint32_t>(packed + 8) >> 4);
  std::memcpy(out.scales, &scales, sizeof scales);
  std::memcpy(out.minimums, &minimums, sizeof minimums);
}

/// Groups 2 * pair and 2 * pair + 1 of Q5_K. Bit g of high[i] belongs to code i of group g.
template <int pair>
inline void unpack_five_bits(Bytes low, Bytes high, Codes codes) {
  for (int i = 0; i < 32; ++i) {
    codes[64 * pair + i] = (low[32 * pair + i] & 15) | ((high[i] & 1 << 2 * pair) != 0 ? 16 : 0);
    codes[64 * pair + 32 + i] = (low[32 * pair + i] >> 4) | ((high[i] & 2 << 2 * pair) != 0 ? 16 : 0);
  }
}

/// Q4_K and Q5_K: f16 scale | f16 minimum | 12 bytes of group scales | 256 fifth bits if there are five | 128 bytes of
/// nibbles, 32 for each pair of groups.
template <int bits>
void unpack_affine_k(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
  out.scale_factor = load<uint16_t>(block);
  out.minimum_factor = load<uint16_t>(block + 2);
  unpack_scales_and_minimums(block + 4, out);
  const uint8_t* rest = unsigned_bytes(block) + 16;
  if constexpr (bits == 4) {
    for (ptrdiff_t pair = 0; pair < 4; ++pair) split_nibbles<32>(rest + 32 * pair, out.codes + 64 * pair);
  } else {
    unpack_five_bits<0>(rest + 32, rest, out.codes);
    unpack_five_bits<1>(rest + 32, rest, out.codes);
    unpack_five_bits<2>(rest + 32, rest, out.codes);
    unpack_five_bits<3>(rest + 32, rest, out.codes);
  }
}

/// 128 codes of Q6_K, from 64 bytes of nibbles and 32 bytes of bit pairs.
inline void unpack_six_bits(Bytes low, Bytes high, Codes codes) {
  for (int i = 0; i < 32; ++i) {
    codes[i] = (low[i] & 15) | (high[i] << 4 & 0x30);
    codes[i + 32] = (low[i + 32] & 15) | (high[i] << 2 & 0x30);
    codes[i + 64] = (low[i] >> 4) | (high[i] & 0x30);
    codes[i + 96] = (low[i + 32] >> 4) | (high[i] >> 2 & 0x30);
  }
}

/// 128 bytes of nibbles | 64 bytes of bit pairs | 16 signed group scales | f16 scale.
void unpack_q6_k(const std::byte* __restrict block, UnpackedBlock& __restrict out) {
  const uint8_t* bytes = unsigned_bytes(block);
  unpack_six_bits(bytes, bytes + 128, out.codes);
  unpack_six_bits(bytes + 64, bytes + 160, out.codes + 128);
  std::memcpy(out.scales, block + 192, 16);
  out.scale_factor = load<uint16_t>(block + 208);
}

/// The first of 32 values that has the largest magnitude, or NaN where there is one.
inline float first_extreme(const float* values) {
  // The compiler may not reorder a float reduction, so the lanes are spelled out. A sum notices NaN; a maximum does
  // not.
  float highest[4];
  float lowest[4];
  float sums[4];
  for (int lane = 0; lane < 4; ++lane) {
    float high = values[lane];
    float low = high;
    float sum = high;
#pragma GCC unroll 8
    for (int i = 4; i < 32; i += 4) {
      const float value = values[i + lane];
      high = high > value ? high : value;
      low = low < value ? low : value;
      sum += value;
    }
    highest[lane] = high;
    lowest[lane] = low;
    sums[lane] = sum;
  }
  if (const float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]); std::isnan(sum)) return sum;
  const float high = std::max(std::max(highest[0], highest[1]), std::max(highest[2], highest[3]));
  const float low = std::min(std::min(lowest[0], lowest[1]), std::min(lowest[2], lowest[3]));
  if (high != -low) return std::copysign(std::max(high, -low), high + low);  // a branch on the sign would mispredict
  return *std::find_if(values, values + 32, [&](float value) { return std::abs(value) == high; });
}

/// Writes a block's f16 scale, and returns the factor that takes a value to its code.
inline float write_scale(float scale, float extreme, std::byte* block) {
  const uint16_t bits = to_f16(scale);
  if ((bits & 0x7c00) == 0x7c00) {
    fail(ErrorKind::numeric, "The value {} cannot be quantized: a block's scale must be a finite f16.", extreme);
  }
  std::memcpy(block, &bits, sizeof bits);
  const float inverse = 1 / scale;
  return std::isfinite(inverse) ? inverse : 0;
}

void quantize_q8_0(const float* __restrict values, std::byte* __restrict block) {
  const float extreme = first_extreme(values);
  const float inverse = write_scale(std::abs(extreme) / 127, extreme, block);
  for (int i = 0; i < 32; ++i) {
    // Halves round away from zero. Adding 0.5 itself would also carry the float just below 0.5 up to 1.
    const float scaled = values[i] * inverse;
    block[2 + i] = static_cast<std::byte>(static_cast<int32_t>(scaled + std::copysign(0.49999997F, scaled)));
  }
}

void quantize_q4_0(const float* __restrict values, std::byte* __restrict block) {
  const float extreme = first_extreme(values);
  const float inverse = write_scale(extreme / -8, extreme, block);  // the extreme gets code 0
  uint8_t codes[32];
  for (int i = 0; i < 32; ++i) codes[i] = static_cast<int32_t>(values[i] * inverse + 8.5F);
  for (int i = 0; i < 16; ++i) {
    block[2 + i] = static_cast<std::byte>(std::min<uint8_t>(codes[i], 15) | std::min<uint8_t>(codes[i + 16], 15) << 4);
  }
}

// dtype, values, bytes, group_values, bits, zero, affine, unpack, quantize, levels, exponent_scale
constexpr auto formats = std::to_array<BlockFormat>({
    {DType::q4_0, 32, 18, 32, 4, 8, false, unpack_small<4, false>, quantize_q4_0},
    {DType::q4_1, 32, 20, 32, 4, 0, true, unpack_small<4, true>, nullptr},
    {DType::q5_0, 32, 22, 32, 5, 16, false, unpack_small<5, false>, nullptr},
    {DType::q5_1, 32, 24, 32, 5, 0, true, unpack_small<5, true>, nullptr},
    {DType::q8_0, 32, 34, 32, 8, 128, false, unpack_q8_0, quantize_q8_0},
    {DType::q4_k, 256, 144, 32, 4, 0, true, unpack_affine_k<4>, nullptr},
    {DType::q5_k, 256, 176, 32, 5, 0, true, unpack_affine_k<5>, nullptr},
    {DType::q6_k, 256, 210, 16, 6, 32, false, unpack_q6_k, nullptr},
    {DType::mxfp4, 32, 17, 32, 4, 12, false, unpack_mxfp4, nullptr, fp4_levels, true},
});

}  // namespace

const BlockFormat& block_format(DType dtype) {
  const auto* found = std::ranges::find(formats, dtype, &BlockFormat::dtype);
  if (found == formats.end()) fail(ErrorKind::invalid_argument, "{} is not a block format.", name(dtype));
  return *found;
}

}  // namespace treadle::quant
