// A token's values as the chunks that products read.
#pragma once

#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

/// Compared as bits, so that a NaN or an infinity wins, becomes the scale, and reaches the product.
template <int count>
TREADLE_INLINE float largest_magnitude(const float* values) {
  Ints largest{};
  TREADLE_UNROLL
  for (int i = 0; i < count; i += lanes) largest = larger(largest, load<Ints>(values + i) & INT32_MAX);
  return __builtin_bit_cast(float, largest_of(largest));
}

/// Rounds values / scale to bytes, and returns each lane's sum of them.
template <int count>
TREADLE_INLINE Floats round_codes(const float* values, float scale, int8_t* codes) {
  const Floats inverse = repeat(scale > 1e-36f ? 1 / scale : 0.0f);
  Floats sums{};
  TREADLE_UNROLL
  for (int i = 0; i < count; i += lanes) {
    const Floats shifted = load<Floats>(values + i) * inverse + rounder;
    store_i8(codes + i, as_ints(shifted));
    sums += shifted - rounder;
  }
  return sums;
}

inline void prepare_floats(const float* values, int64_t width, std::byte* chunks, size_t stride) {
  for (int64_t first = 0; first < width; first += chunk_values, chunks += stride) {
    __builtin_memcpy(chunks, values + first, sizeof(float) * smaller<int64_t>(chunk_values, width - first));
  }
}

inline void prepare_small_blocks(const float* values, int64_t width, std::byte* chunks, size_t stride) {
  for (int64_t block = 0; block < width / 32; ++block, values += 32) {
    auto& chunk = *reinterpret_cast<SmallBlockChunk*>(chunks + block / 8 * stride);
    const float scale = largest_magnitude<32>(values) / 127;
    chunk.scales[block % 8] = scale;
    chunk.sums[block % 8] = scale * sum_of(round_codes<32>(values, scale, chunk.codes + block % 8 * 32));
  }
}

/// The largest sum of the magnitudes of 16 codes.
TREADLE_INLINE int heaviest_group(const int8_t* codes) {
  using Bytes = int8_t __attribute__((vector_size(vector_bytes)));
  int32_t quads[chunk_values / 4];
  TREADLE_UNROLL
  for (int i = 0; i < chunk_values; i += vector_bytes) {
    const auto bytes = load<Bytes>(codes + i);
    store(quads + i / 4, widen(dot(Ints{}, repeat(each_byte), __builtin_bit_cast(Ints, bytes < 0 ? -bytes : bytes))));
  }
  int heaviest = 0;
  for (int i = 0; i < chunk_values / 4; i += 4)
    heaviest = larger(heaviest, quads[i] + quads[i + 1] + quads[i + 2] + quads[i + 3]);
  return heaviest;
}

TREADLE_INLINE void add_up_groups(SuperBlockChunk& chunk) {
  int16_t halves[chunk_values / 2];  // of each quad's running sum
  TREADLE_UNROLL
  for (int i = 0; i < chunk_values; i += vector_bytes) {
    store(halves + i / 2, dot(Ints{}, repeat(each_byte), load<Ints>(chunk.codes + i)));
  }
  int sums[16];
  for (int group = 0; group < 16; ++group) {
    const int16_t* own = halves + 8 * group;
    const int low = own[0] + own[2] + own[4] + own[6];
    const int high = split_sums ? own[1] + own[3] + own[5] + own[7] : 0;
    sums[group] = low + high;
    chunk.centering[group] = split_sums ? -32 * high * 65536 + (-32 * low & 0xFFFF) : -32 * low;
  }
  for (int i = 0; i < 8; ++i) chunk.sums[i] = static_cast<int16_t>(sums[2 * i] + sums[2 * i + 1]);
}

inline void prepare_super_blocks(const float* values, int64_t width, std::byte* chunks, size_t stride) {
  for (int64_t first = 0; first < width; first += chunk_values, chunks += stride) {
    auto& chunk = *reinterpret_cast<SuperBlockChunk*>(chunks);
    chunk.scale = largest_magnitude<chunk_values>(values + first) / 127;
    round_codes<chunk_values>(values + first, chunk.scale, chunk.codes);
    // Only values of nearly even size come here, and they lose less than a bit. Each rounding moves a sum by 8 at most.
    if (const int heaviest = heaviest_group(chunk.codes); heaviest > 1023) {
      chunk.scale *= static_cast<float>(heaviest + 8) / (1023 - 9);
      round_codes<chunk_values>(values + first, chunk.scale, chunk.codes);
    }
    add_up_groups(chunk);
  }
}

inline constexpr ChunkForm float_form{sizeof(FloatChunk), prepare_floats};
inline constexpr ChunkForm small_block_form{sizeof(SmallBlockChunk), prepare_small_blocks};
inline constexpr ChunkForm super_block_form{sizeof(SuperBlockChunk), prepare_super_blocks};

}  // namespace treadle::cpu::TREADLE_SET
