#include "ops/array.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "treadle/quant/block_format.h"
#include "treadle/quant/checkpoint_blocks.h"
#include "treadle/quant/codec.h"

namespace treadle::testing {
namespace {

template <class T>
std::vector<std::byte> bytes_of(const std::vector<double>& values) {
  const std::vector<T> typed(values.begin(), values.end());
  const auto bytes = std::as_bytes(std::span(typed));
  return {bytes.begin(), bytes.end()};
}

template <class T>
std::vector<double> values_of(const std::vector<std::byte>& bytes) {
  std::vector<T> typed(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(typed)).begin());
  return {typed.begin(), typed.end()};
}

/// Also takes fp8's NaN out of a block.
void write_checkpoint_scales(DType dtype, double size, double second_size, std::byte* block) {
  const uint16_t halves[2] = {quant::to_f16(static_cast<float>(size / 15)),
                              quant::to_f16(static_cast<float>(second_size / 15))};
  const auto scale = static_cast<float>(dtype == DType::fp8 ? size / 448 : size);
  for (std::byte& code : std::span(block, block_bytes(dtype))) {
    if (dtype == DType::fp8 && (code & std::byte{0x7f}) == std::byte{0x7f}) code ^= std::byte{1};
  }
  std::memcpy(block, dtype == DType::int4 ? static_cast<const void*>(halves) : &scale, sizeof scale);
}

/// Sets a block's f16 factors, so that its values stay within about `size`.
void write_factors(DType dtype, double size, double minimum_size, std::byte* block) {
  if (quant::is_checkpoint_format(dtype)) return write_checkpoint_scales(dtype, size, minimum_size, block);
  const quant::BlockFormat& format = quant::block_format(dtype);
  if (format.exponent_scale) {
    block[0] = static_cast<std::byte>(128 + std::lround(std::log2(std::abs(size) / format.zero)));
    return;
  }
  const int greatest_scale = std::min(format.largest_scale, 64);
  const auto write = [&](int offset, double factor) {
    const uint16_t bits = quant::to_f16(static_cast<float>(factor / greatest_scale));
    std::memcpy(block + offset, &bits, sizeof bits);
  };
  int reach = 1 << (format.bits - 1);
  if (format.levels != nullptr) reach = format.zero - *std::min_element(format.levels, format.levels + 16);
  const double factor = size / reach / format.unit;
  if (dtype == DType::iq1_m) {  // whose factor is the high nibbles of its last four pairs of bytes
    const uint16_t bits = quant::to_f16(static_cast<float>(factor / greatest_scale));
    for (int i = 0; i < 4; ++i)
      block[49 + 2 * i] = (block[49 + 2 * i] & std::byte{15}) | static_cast<std::byte>(bits >> 4 * i << 4);
    return;
  }
  const bool comes_last = format.values == 256 && (format.bits < 4 || dtype == DType::q6_k);
  const int offset = comes_last ? format.bytes - (format.affine ? 4 : 2) : 0;
  write(offset, factor);
  if (format.affine) write(offset + 2, format.values == 32 ? -minimum_size : minimum_size);
}

}  // namespace

Array Array::placed(Placement where) const {
  Array copy = *this;
  copy.placement = where;
  return copy;
}

Array Array::with(int64_t index, double value) const {
  std::vector<double> changed = values;
  changed.at(index) = value;
  return array_of(shape, changed, dtype);
}

Array array_of(Shape shape, const std::vector<double>& values, DType dtype) {
  std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
  if (dtype == DType::f64) {
    bytes = bytes_of<double>(values);
  } else if (dtype == DType::i64) {
    bytes = bytes_of<int64_t>(values);
  } else if (dtype == DType::i32) {
    bytes = bytes_of<int32_t>(values);
  } else if (dtype == DType::u8 || dtype == DType::boolean) {
    bytes = bytes_of<uint8_t>(values);
  } else {
    quant::encode(dtype, std::vector<float>(values.begin(), values.end()), bytes.data());
  }
  return array_from_bytes({std::move(shape), dtype}, std::move(bytes));
}

Array array_from_bytes(TensorSpec spec, std::vector<std::byte> bytes) {
  Array array{
      .shape = std::move(spec.shape), .dtype = spec.dtype, .placement = Placement::plain, .bytes = std::move(bytes)};
  if (array.dtype == DType::f64) {
    array.values = values_of<double>(array.bytes);
  } else if (array.dtype == DType::i64) {
    array.values = values_of<int64_t>(array.bytes);
  } else if (array.dtype == DType::i32) {
    array.values = values_of<int32_t>(array.bytes);
  } else if (array.dtype == DType::u8 || array.dtype == DType::boolean) {
    array.values = values_of<uint8_t>(array.bytes);
  } else {
    std::vector<float> decoded(array.bytes.size() / block_bytes(array.dtype) * block_values(array.dtype));
    quant::decode(array.dtype, array.bytes.data(), decoded);
    array.values.assign(decoded.begin(), decoded.end());
  }
  return array;
}

Array result_of(Shape shape, DType dtype) {
  std::vector<double> values(element_count(shape));
  return {.shape = std::move(shape), .values = std::move(values), .dtype = dtype, .placement = Placement::plain};
}

Array extreme_blocks(int64_t width, DType dtype) {
  std::vector<std::byte> bytes;
  for (const int pattern : {0x00, 0xff, 0x7f, 0x80}) {
    std::vector<std::byte> block(block_bytes(dtype), static_cast<std::byte>(pattern));
    if (dtype == DType::q4_k || dtype == DType::q5_k) std::fill_n(block.begin() + 4, 12, std::byte{0xff});
    if (dtype == DType::q2_k) std::fill_n(block.begin(), 16, std::byte{0xff});
    if (dtype == DType::q6_k) std::fill_n(block.begin() + 192, 16, std::byte{0x80});
    write_factors(dtype, 0.1, 0.03, block.data());
    for (int64_t i = 0; i < width; i += block_values(dtype)) bytes.insert(bytes.end(), block.begin(), block.end());
  }
  return array_from_bytes({{4, width}, dtype}, std::move(bytes));
}

double Random::between(double low, double high) { return low + (high - low) * static_cast<double>(engine_()) / 0x1p32; }

Array Random::uniform(Shape shape, double low, double high, DType dtype) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = between(low, high);
  return array_of(std::move(shape), values, dtype);
}

Array Random::integers(Shape shape, int low, int high, DType dtype) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = static_cast<double>(low + below(int64_t{high} - low + 1));
  return array_of(std::move(shape), values, dtype);
}

Array Random::weight(Shape shape, DType dtype) {
  if (is_float(dtype)) return uniform(std::move(shape), -0.1, 0.1, dtype);
  std::vector<std::byte> bytes(byte_size(dtype, element_count(shape)));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(below(256));
  for (size_t at = 0; at < bytes.size(); at += block_bytes(dtype)) {
    const double size = between(0.05, 0.1) * (below(2) == 0 ? 1 : -1);
    write_factors(dtype, size, size * between(0.8, 1.2), &bytes[at]);
  }
  return array_from_bytes({std::move(shape), dtype}, std::move(bytes));
}

std::vector<double> Random::permutation(int64_t count) {
  std::vector<double> values(count);
  std::iota(values.begin(), values.end(), 0);
  for (int64_t i = count - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
  return values;
}

}  // namespace treadle::testing
