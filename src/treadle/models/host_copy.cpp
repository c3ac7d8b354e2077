#include "treadle/models/host_copy.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

/// Tiles keep the lines that are read across, and those that are written along, in the L1 cache.
template <int64_t ValueBytes>
void copy_tiles(const Tensor& view, std::byte* target) {
  constexpr int64_t tile = 32;
  const int64_t rows = view.size(0);
  const int64_t columns = view.size(1);
  const int64_t row_stride = view.strides()[0] * ValueBytes;
  const int64_t column_stride = view.strides()[1] * ValueBytes;
  const std::byte* source = view.host_data();
  for (int64_t top = 0; top < rows; top += tile) {
    for (int64_t left = 0; left < columns; left += tile) {
      const int64_t right = std::min(left + tile, columns);
      for (int64_t row = top; row < std::min(top + tile, rows); ++row) {
        for (int64_t column = left; column < right; ++column) {
          std::memcpy(target + (row * columns + column) * ValueBytes,
                      source + row * row_stride + column * column_stride, ValueBytes);
        }
      }
    }
  }
}

std::span<float> floats_in(const Tensor& copy) {
  return {reinterpret_cast<float*>(copy.host_data()), static_cast<size_t>(copy.count())};
}

}  // namespace

Tensor copy_transposed(const Tensor& view) {
  if (view.rank() != 2 || !is_float(view.dtype())) {
    fail(ErrorKind::invalid_argument, "copy_transposed: {} is no float matrix.", to_string(view));
  }
  Tensor copy = Tensor::on_host({view.shape(), view.dtype()});
  (view.dtype() == DType::f32 ? copy_tiles<4> : copy_tiles<2>)(view, copy.host_data());
  return copy;
}

Tensor deinterleave_rows(const Tensor& stored, int64_t head_width) {
  const int64_t rows = stored.size(0);
  const bool whole_rows = stored.rank() > 1 || !is_quantized(stored.dtype());
  if (!whole_rows || head_width < 2 || head_width % 2 != 0 || rows % head_width != 0) {
    fail(ErrorKind::invalid_data, "The rows of {} cannot be paired in heads of {}.", to_string(stored), head_width);
  }
  Tensor copy = Tensor::on_host({stored.shape(), stored.dtype()});
  const int64_t row_bytes = stored.bytes() / std::max<int64_t>(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = row % head_width;
    const int64_t target = row - place + place / 2 + place % 2 * (head_width / 2);
    std::memcpy(copy.host_data() + target * row_bytes, stored.host_data() + row * row_bytes, row_bytes);
  }
  return copy;
}

Tensor gather_rows(const Tensor& tensor, const std::vector<int64_t>& order) {
  Tensor copy = Tensor::on_host({tensor.shape(), tensor.dtype()});
  const int64_t row_bytes = tensor.bytes() / std::ssize(order);
  for (int64_t row = 0; row < std::ssize(order); ++row) {
    std::memcpy(copy.host_data() + row * row_bytes, tensor.host_data() + order[row] * row_bytes, row_bytes);
  }
  return copy;
}

Tensor host_floats(const Shape& shape, const std::vector<float>& values) {
  Tensor tensor = Tensor::on_host({shape, DType::f32});
  tensor.write(values);
  return tensor;
}

Tensor as_floats(const Tensor& stored) {
  Tensor copy = Tensor::on_host({stored.shape(), DType::f32});
  quant::decode(stored.dtype(), stored.host_data(), floats_in(copy));
  return copy;
}

Tensor add_one(const Tensor& stored) {
  Tensor copy = as_floats(stored);
  for (float& value : floats_in(copy)) value += 1;
  return copy;
}

void release_pages(const Tensor& stored) {
  const Storage& storage = *stored.storage();
  static_cast<const HostBuffer&>(*storage.buffer).release(storage.offset, storage.size);
}

}  // namespace treadle
