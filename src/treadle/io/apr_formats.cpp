#include "treadle/io/apr_formats.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "treadle/quant/codec.h"

namespace treadle::io::apr {
namespace {

constexpr std::string_view q4 = "apr_q4";
constexpr std::string_view q8 = "apr_q8";
constexpr std::string_view padded_q4_k = "q4_k with padded rows";

// A block of APR-Q4 is an f16 scale and 32 codes, with values 2i and 2i + 1 in byte i. Q4_0 has i and i + 16 there.
constexpr int64_t q4_values = 32;
constexpr int64_t q4_bytes = 18;
constexpr int64_t scale_bytes = 2;

int64_t blocks_for(int64_t values, int64_t block) { return (values + block - 1) / block; }

void to_q4_0(const std::byte* block, std::byte* target) {
  std::memcpy(target, block, scale_bytes);
  const auto code = [block](int64_t i) { return block[scale_bytes + i / 2] >> (i % 2 * 4) & std::byte{15}; };
  for (int64_t i = 0; i < 16; ++i) target[scale_bytes + i] = code(i) | code(i + 16) << 4;
}

/// Its blocks run on across rows, and the last may be a part of one.
void decode_q4(const std::byte* bytes, std::span<float> values) {
  std::array<std::byte, q4_bytes> block;
  std::array<float, q4_values> decoded;
  for (int64_t first = 0; first < std::ssize(values); first += q4_values, bytes += q4_bytes) {
    to_q4_0(bytes, block.data());
    quant::decode(DType::q4_0, block.data(), decoded);
    std::copy_n(decoded.begin(), std::min(q4_values, std::ssize(values) - first), &values[first]);
  }
}

/// One f32 scale, and then a signed byte for each value.
void decode_q8(const std::byte* bytes, std::span<float> values) {
  float scale = 0;
  std::memcpy(&scale, bytes, sizeof scale);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = scale * static_cast<float>(static_cast<int8_t>(bytes[sizeof scale + i]));
}

void decode_padded(const std::byte* bytes, int64_t width, std::span<float> values) {
  std::vector<float> row(blocks_for(width, block_values(DType::q4_k)) * block_values(DType::q4_k));
  for (int64_t first = 0; first < std::ssize(values); first += width) {
    quant::decode(DType::q4_k, bytes + first / width * byte_size(DType::q4_k, std::ssize(row)), row);
    std::copy_n(row.begin(), width, &values[first]);
  }
}

}  // namespace

std::optional<std::string_view> own_format(uint8_t code, const TensorEntry& entry, int64_t values) {
  if ((code == 8 || code == 128) && entry.bytes == blocks_for(values, q4_values) * q4_bytes) return q4;
  if ((code == 9 || code == 129) && entry.bytes == (values == 0 ? 0 : values + 4)) return q8;
  if (code != 12 || values == 0 || entry.shape.empty()) return std::nullopt;
  const int64_t width = entry.shape.back();
  const int64_t blocks = values / width * blocks_for(width, block_values(DType::q4_k));
  const int64_t size = block_bytes(DType::q4_k);
  return entry.bytes % size == 0 && entry.bytes / size == blocks ? std::optional(padded_q4_k) : std::nullopt;
}

Tensor decode(const TensorEntry& entry, const std::byte* bytes) {
  const bool stays_blocks = entry.format == q4 && entry.shape.size() > 1 && entry.shape.back() % q4_values == 0;
  Tensor tensor = Tensor::on_host({entry.shape, stays_blocks ? DType::q4_0 : DType::f32});
  if (tensor.count() == 0) return tensor;
  if (stays_blocks) {
    for (int64_t at = 0; at < entry.bytes; at += q4_bytes) to_q4_0(bytes + at, tensor.host_data() + at);
    return tensor;
  }
  const std::span values(reinterpret_cast<float*>(tensor.host_data()), tensor.count());
  if (entry.format == q4) decode_q4(bytes, values);
  if (entry.format == q8) decode_q8(bytes, values);
  if (entry.format == padded_q4_k) decode_padded(bytes, entry.shape.back(), values);
  return tensor;
}

void encode_q4(const Tensor& blocks, std::byte* target) {
  const std::byte* block = blocks.host_data();
  const auto code = [&block](int64_t i) { return block[scale_bytes + i % 16] >> (i / 16 * 4) & std::byte{15}; };
  for (const std::byte* end = block + blocks.bytes(); block < end; block += q4_bytes, target += q4_bytes) {
    std::memcpy(target, block, scale_bytes);
    for (int64_t i = 0; i < 16; ++i) target[scale_bytes + i] = code(2 * i) | code(2 * i + 1) << 4;
  }
}

}  // namespace treadle::io::apr
