// What the reader and the writer of .apr files share.
#pragma once

#include <zlib.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "treadle/quant/dtype.h"

namespace treadle::io::apr {

inline constexpr std::string_view magic("APR\0", 4);
inline constexpr uint64_t header_bytes = 64;
inline constexpr uint64_t header_checksum_at = 40;
inline constexpr uint64_t max_metadata_bytes = 128 << 20;  // the format declares 16 MiB, but its programs take more
inline constexpr int64_t max_metadata_values = 1 << 22;
inline constexpr size_t max_tensors = 1 << 20;
inline constexpr size_t max_name_bytes = 256;
inline constexpr size_t max_rank = 8;

inline constexpr uint16_t quantized_flag = 0x0020;
inline constexpr uint16_t row_major_flag = 0x0400;

/// APR-Q4, which holds the values of q4_0.
inline constexpr uint8_t q4_code = 128;

struct Code {
  uint8_t number;
  DType dtype;
  bool written = false;
};

/// Programs disagree about 3, 6 and 7, so a tensor's length decides between their two rows.
inline constexpr auto codes = std::to_array<Code>({
    {0, DType::f32, true},
    {1, DType::f16, true},
    {2, DType::q4_0},
    {3, DType::f64, true},
    {3, DType::q4_1},
    {4, DType::i32, true},
    {5, DType::i64, true},
    {6, DType::i8},
    {6, DType::q5_0},
    {7, DType::u8},
    {7, DType::q5_1},
    {8, DType::q8_0},
    {10, DType::q2_k},
    {11, DType::q3_k},
    {12, DType::q4_k, true},
    {13, DType::q5_k},
    {14, DType::q6_k, true},
    {30, DType::bf16, true},
});

/// Every part of a file begins at a multiple of 64.
inline uint64_t padded(uint64_t bytes) { return (bytes + 63) / 64 * 64; }

inline uint32_t checksum(std::string_view bytes, uint32_t before = 0) {
  // zlib takes a null pointer for a request to start again.
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// It skips its own field.
inline uint32_t header_checksum(std::string_view file) {
  const uint64_t after = header_checksum_at + 4;
  return checksum(file.substr(after, header_bytes - after), checksum(file.substr(0, header_checksum_at)));
}

}  // namespace treadle::io::apr
