#include "treadle/backends/cpu/weight_loader.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/base/format.h"
#include "treadle/base/pages.h"
#include "treadle/core/host_buffer.h"
#include "treadle/core/weight_source.h"
#include "treadle/quant/codec.h"

namespace treadle::cpu {
namespace {

/// Calls `use(first row, row count, bytes in dtype)` for runs of `unit` rows, on all workers.
void for_each_run(ThreadPool& pool, const Tensor& source, DType dtype, int64_t unit,
                  const std::function<void(int64_t, int64_t, const std::byte*)>& use) {
  if (source.count() == 0) return;
  const int64_t width = source.size(-1);
  const int64_t rows = source.count() / width;
  const int64_t row_bytes = byte_size(source.dtype(), width);
  const int64_t slice_bytes = std::min<int64_t>(8 << 20, source.bytes() / (4 * pool.workers()));
  const int64_t slice = std::max<int64_t>(1, slice_bytes / (unit * row_bytes)) * unit;
  const auto& buffer = static_cast<const HostBuffer&>(*source.storage()->buffer);
  const size_t start = source.storage()->offset + source.offset();
  const bool large = source.bytes() > 32 << 20;

  pool.for_each((rows + slice - 1) / slice, [&](int64_t index) {
    const bool converts = dtype != source.dtype();
    std::vector<float> values(converts ? width : 0);
    std::vector<std::byte> converted(converts ? unit * byte_size(dtype, width) : 0);
    const int64_t end = std::min(rows, (index + 1) * slice);
    for (int64_t first = index * slice; first < end; first += unit) {
      const int64_t count = std::min(unit, end - first);
      const std::byte* bytes = source.host_data() + first * row_bytes;
      for (int64_t row = 0; converts && row < count; ++row) {
        quant::decode(source.dtype(), bytes + row * row_bytes, values);
        quant::encode(dtype, values, converted.data() + row * byte_size(dtype, width));
      }
      use(first, count, converts ? converted.data() : bytes);
    }
    if (large) buffer.release(start + index * slice * row_bytes, (end - index * slice) * row_bytes);
  });
  buffer.release(start, source.bytes());
}

}  // namespace

// Workers that first write one huge page together would each clear a page for it, so here each takes whole pages.
void WeightLoader::make_resident(HostBuffer& slab) {
  if (slab_used_ <= slab_resident_) return;
  const size_t batch = std::min(pool_.workers(), 4) * Pages::huge_size;
  const size_t wanted = (slab_used_ - slab_resident_ + batch - 1) / batch * batch;
  const size_t first = std::exchange(slab_resident_, slab_resident_ + wanted);
  pool_.for_each(static_cast<int64_t>(wanted / Pages::huge_size), [&](int64_t page) {
    if (const size_t at = first + page * Pages::huge_size; at < slab.size()) slab.data()[at] = {};
  });
}

std::shared_ptr<Storage> WeightLoader::allocate(size_t size, Layout layout) {
  constexpr size_t slab_size = size_t{256} << 20;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Buffer> slab = slab_.lock();
  if (!slab || slab_used_ + size > slab->size()) {
    slab_ = slab = allocate_host_buffer(std::max(size, slab_size));
    slab_used_ = 0;
    slab_resident_ = Pages::huge_size;  // the start is on small pages
  }
  const size_t offset = std::exchange(slab_used_, slab_used_ + (size + 63) / 64 * 64);
  make_resident(static_cast<HostBuffer&>(*slab));
  return std::make_shared<Storage>(Storage{
      .backend = backend_.shared_from_this(), .size = size, .layout = layout, .buffer = slab, .offset = offset});
}

Tensor WeightLoader::in_place(const Tensor& source) {
  require_weight_source(source);
  const auto alignment = static_cast<uintptr_t>(is_float(source.dtype()) ? block_bytes(source.dtype()) : 1);
  if (reinterpret_cast<uintptr_t>(source.host_data()) % alignment != 0) return plain(source, source.dtype());
  return {std::make_shared<Storage>(Storage{.backend = backend_.shared_from_this(),
                                            .size = static_cast<size_t>(source.bytes()),
                                            .buffer = source.storage()->buffer,
                                            .offset = source.storage()->offset + source.offset()}),
          {source.shape(), source.dtype()}};
}

Tensor WeightLoader::plain(const Tensor& source, DType dtype) {
  require_weight_source(source);
  Tensor weight(allocate(byte_size(dtype, source.count()), Layout::plain), {source.shape(), dtype});
  const int64_t row_bytes = byte_size(dtype, source.size(-1));
  for_each_run(pool_, source, dtype, 1, [&](int64_t row, int64_t /*count*/, const std::byte* bytes) {
    std::copy_n(bytes, row_bytes, weight.host_data() + row * row_bytes);
  });
  return weight;
}

Tensor WeightLoader::packed(const Tensor& source, DType dtype, int panel_rows) {
  require_weight_source(source);
  if (source.rank() != 2) fail(ErrorKind::invalid_argument, "load_weight: {} is no matrix.", to_string(source));
  const Panels panels(dtype, source.size(1), panel_rows);
  Tensor weight(allocate(panels.count(source.size(0)) * panels.bytes(), Layout::matrix), {source.shape(), dtype});
  for_each_run(pool_, source, dtype, panel_rows, [&](int64_t first, int64_t count, const std::byte* bytes) {
    panels.pack(bytes, static_cast<int>(count), weight.host_data() + first / panel_rows * panels.bytes());
  });
  return weight;
}

}  // namespace treadle::cpu
