#include "treadle/compress/rounding_error.h"

#include "treadle/quant/codec.h"
#include "treadle/quant/importance.h"

namespace treadle::compress {

void append_row(std::vector<float>& values, const Tensor& stored, int64_t row) {
  const int64_t width = stored.size(-1);
  values.resize(values.size() + width);
  quant::decode(stored.dtype(), stored.host_data() + byte_size(stored.dtype(), row * width),
                std::span(values).last(width));
}

double rounding_error(DType dtype, std::span<const float> rows, std::span<const float> importance) {
  std::vector<std::byte> bytes(byte_size(dtype, std::ssize(rows)));
  quant::encode_weighted(dtype, rows, importance, bytes.data());
  std::vector<float> rounded(rows.size());
  quant::decode(dtype, bytes.data(), rounded);
  double sum = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    const double error = rounded[i] - rows[i];
    sum += importance[i % importance.size()] * error * error;
  }
  return sum * static_cast<double>(importance.size()) / static_cast<double>(rows.size());
}

}  // namespace treadle::compress
