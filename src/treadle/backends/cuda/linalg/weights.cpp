#include "treadle/backends/cuda/linalg/weights.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/quant/codec.h"

namespace treadle::cuda {
namespace {

constexpr int64_t slice_bytes = 32 << 20;

void convert_rows(ThreadPool& threads, const Tensor& source, DType dtype, std::vector<std::byte>& converted) {
  const int64_t rows = source.size(0);
  const int64_t width = source.size(1);
  converted.resize(byte_size(dtype, source.count()));
  threads.for_each(divide_up<int64_t>(rows, tile_rows), [&](int64_t tile) {
    std::vector<float> values(width);
    for (int64_t row = tile * tile_rows; row < std::min(rows, (tile + 1) * tile_rows); ++row) {
      quant::decode(source.dtype(), source.host_data() + byte_size(source.dtype(), row * width), values);
      quant::encode(dtype, values, converted.data() + byte_size(dtype, row * width));
    }
  });
}

/// Whether any of these bf16 values is beyond f16, in which the warpgroups multiply.
bool exceeds_halves(ThreadPool& threads, std::span<const std::byte> bytes) {
  constexpr size_t piece = 256 << 10;
  constexpr uint64_t each = 0x0001'0001'0001'0001;
  // Four at a time: a magnitude from 65,536 on, which is 0x4780, carries into the place of its sign.
  const auto carries = [](const std::byte* values, size_t size) {
    uint64_t word = 0;
    std::memcpy(&word, values, size);
    return ((word & 0x7FFF * each) + (0x8000 - 0x4780) * each) & 0x8000 * each;
  };
  std::atomic<bool> exceeds = false;
  threads.for_each(static_cast<int64_t>(divide_up(bytes.size(), piece)), [&](int64_t index) {
    const std::span own = bytes.subspan(index * piece, std::min(piece, bytes.size() - index * piece));
    const size_t whole = own.size() / 8 * 8;
    uint64_t any = carries(own.data() + whole, own.size() - whole);
    for (size_t at = 0; at < whole; at += 8) any |= carries(own.data() + at, 8);
    if (any != 0) exceeds = true;
  });
  return exceeds;
}

}  // namespace

Tensor load_matrix(Device& device, const Tensor& source, const WeightOptions& options) {
  if (source.rank() != 2) fail(ErrorKind::invalid_argument, "load_weight: {} is no matrix.", to_string(source));
  const MatrixShape shape = {options.quantize.value_or(source.dtype()), source.size(0), source.size(1)};
  Tensor weight(device.allocate_weight(shape.bytes(), Layout::matrix), {source.shape(), shape.dtype});
  if (source.count() == 0) return weight;

  const auto& file = static_cast<const HostBuffer&>(*source.storage()->buffer);
  const int64_t slice_rows = std::max<int64_t>(1, slice_bytes / shape.tile_bytes()) * tile_rows;
  const std::shared_ptr<Buffer> staging =
      device.allocate(byte_size(shape.dtype, std::min(slice_rows, shape.rows) * shape.width));
  std::vector<std::byte> converted;
  for (int64_t first = 0; first < shape.rows; first += slice_rows) {
    const Tensor slice = source.slice(0, first, std::min(shape.rows, first + slice_rows));
    std::span<const std::byte> bytes(slice.host_data(), slice.bytes());
    if (shape.dtype != source.dtype()) {
      convert_rows(device.threads(), slice, shape.dtype, converted);
      bytes = converted;
    }
    if (shape.dtype == DType::bf16 && device.properties().warpgroups && exceeds_halves(device.threads(), bytes)) {
      return load_matrix(device, source, {.use = options.use, .quantize = DType::f32});
    }
    device.upload(*staging, 0, bytes);
    pack_units({shape.dtype, slice.size(0), shape.width}, static_cast<DeviceBuffer&>(*staging).data(),
               data<std::byte>(weight) + first / tile_rows * shape.tile_bytes(), device.stream());
    file.release(slice.storage()->offset + slice.offset(), slice.bytes());
  }
  device.synchronize();  // products read their weights without waiting for the kernel before them
  return weight;
}

bool has_units(const Tensor& weight) { return weight.layout() == Layout::matrix || is_dense(weight); }

Tensor units_of(const Tensor& weight, Kernel& kernel) {
  if (weight.layout() == Layout::matrix) return weight;
  const MatrixShape shape = matrix_shape(weight);
  Tensor units = kernel.add_workspace(shape.bytes());
  kernel.add_launch(
      [=](const Stream& stream) { pack_units(shape, data<std::byte>(weight), data<std::byte>(units), stream); });
  return units;
}

}  // namespace treadle::cuda
