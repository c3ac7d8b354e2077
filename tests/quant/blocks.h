#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/quant/codec.h"

namespace treadle::quant {

template <class T>
std::vector<T> fixture_of(std::string_view stem, std::string_view extension) {
  const std::string bytes = read_file(testing::fixture("quant") / (std::string(stem) + std::string(extension)));
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

inline std::vector<std::byte> encoded(DType dtype, const std::vector<float>& values) {
  std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
  encode(dtype, values, bytes.data());
  return bytes;
}

inline std::vector<float> decoded(DType dtype, const std::vector<std::byte>& bytes) {
  std::vector<float> values(bytes.size() / block_bytes(dtype) * block_values(dtype));
  decode(dtype, bytes.data(), values);
  return values;
}

}  // namespace treadle::quant
