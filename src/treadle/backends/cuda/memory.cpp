#include "treadle/backends/cuda/memory.h"

#include <algorithm>
#include <utility>

#include "treadle/backends/cuda/address_range.h"
#include "treadle/base/format.h"

namespace treadle::cuda {
namespace {

constexpr size_t page_bytes = 2 << 20;  // the driver packs blocks up to half of this, and rounds larger ones up to it
constexpr size_t most_cached_bytes = 128 << 20;
constexpr size_t most_slab_bytes = 128 << 20;

size_t round_up(size_t size, size_t unit) { return divide_up(size, unit) * unit; }

/// A small block is hardly larger than was asked, so that a memory checker sees what passes its end.
size_t capacity_for(size_t size) {
  return round_up(std::max<size_t>(size, 1), size > page_bytes / 2 ? page_bytes : 16);
}

uint64_t free_on_device() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure its memory");
  return free;
}

/// For destructors, which leave an error that sticks to the device to the next call.
void finish_quietly(Queue& queue) noexcept {
  try {
    check(cudaStreamSynchronize(queue.stream().handle), "finish its work");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

class Memory::Block final : public DeviceBuffer {
 public:
  Block(std::shared_ptr<Memory> memory, std::byte* data, size_t size)
      : DeviceBuffer(data, size), memory_(std::move(memory)) {}
  ~Block() override { memory_->take_back(data(), capacity_for(size())); }

 private:
  std::shared_ptr<Memory> memory_;
};

class Memory::Pool final : public DeviceBuffer {
 public:
  Pool(std::shared_ptr<Memory> memory, std::unique_ptr<AddressRange> range, size_t size)
      : DeviceBuffer(range->data(), size), memory_(std::move(memory)), range_(std::move(range)) {}

  ~Pool() override {
    finish_quietly(*memory_->queue_);
    const std::scoped_lock lock(memory_->mutex_);
    memory_->held_ -= committed_;
  }

  void commit(size_t bytes) override {
    const size_t wanted = round_up(std::clamp<size_t>(bytes, 1, size()), memory_->granularity_);
    if (wanted <= committed_) return;
    const std::scoped_lock lock(memory_->mutex_);
    const Stream& stream = memory_->queue_->stream();
    const size_t more = wanted - committed_;
    memory_->obtain(more, [&] { range_->extend(more); });
    check(cudaMemsetAsync(data() + std::exchange(committed_, wanted), 0, more, stream.handle), "clear the cache");
  }

  bool untouched() const { return committed_ == 0; }

 private:
  std::shared_ptr<Memory> memory_;
  std::unique_ptr<AddressRange> range_;
  size_t committed_ = 0;
};

Memory::Memory(std::shared_ptr<Queue> queue, uint64_t limit)
    : queue_(std::move(queue)),
      limit_(limit),
      device_(queue_->stream().device),
      granularity_(AddressRange::granularity(device_)) {}

Memory::~Memory() { empty_cache(); }

std::shared_ptr<DeviceBuffer> Memory::allocate(size_t size) {
  const std::scoped_lock lock(mutex_);
  const size_t capacity = capacity_for(size);
  void* data = nullptr;
  if (auto cached = cache_.extract(capacity)) {
    data = cached.mapped();
    cached_ -= capacity;
  } else {
    queue_->stream();
    obtain(capacity, [&] { check(cudaMalloc(&data, capacity), "allocate memory"); });
  }
  return std::make_shared<Block>(shared_from_this(), static_cast<std::byte*>(data), size);
}

std::shared_ptr<DeviceBuffer> Memory::allocate_zeroed(size_t size) {
  std::shared_ptr<DeviceBuffer> buffer = allocate(size);
  check(cudaMemsetAsync(buffer->data(), 0, size, queue_->stream().handle), "clear memory");
  return buffer;
}

// A weight that would waste much of its last page shares a slab with others.
std::pair<std::shared_ptr<DeviceBuffer>, size_t> Memory::allocate_weight(size_t size) {
  if (size <= page_bytes / 2 || capacity_for(size) - size <= size / 32) return {allocate(size), 0};
  const std::scoped_lock lock(mutex_);
  const size_t padded = round_up(size, 256);
  std::erase_if(slabs_, [](const Slab& slab) { return slab.buffer.expired(); });
  for (Slab& slab : slabs_) {
    std::shared_ptr<DeviceBuffer> buffer = slab.buffer.lock();
    if (buffer && slab.used + padded <= buffer->size()) return {buffer, std::exchange(slab.used, slab.used + padded)};
  }
  const size_t room = std::min({held_ / 8, free_bytes() / 8, uint64_t{most_slab_bytes}});
  std::shared_ptr<DeviceBuffer> buffer = allocate(capacity_for(std::max(padded, room)));
  slabs_.push_back({.buffer = buffer, .used = padded});
  return {buffer, 0};
}

std::shared_ptr<DeviceBuffer> Memory::reserve(size_t size) {
  if (granularity_ == 0 || size <= granularity_) return allocate_zeroed(size);
  auto range = std::make_unique<AddressRange>(queue_->stream().device, round_up(size, granularity_));
  return std::make_shared<Pool>(shared_from_this(), std::move(range), size);
}

void Memory::make_usable(Buffer& buffer) {
  if (auto* pool = dynamic_cast<Pool*>(&buffer); pool != nullptr && pool->untouched()) pool->commit(pool->size());
}

uint64_t Memory::free_bytes() {
  const std::scoped_lock lock(mutex_);
  queue_->stream();
  return cached_ + (limit_ == 0 ? free_on_device() : std::min(free_on_device(), limit_ - held_));
}

uint64_t Memory::peak_bytes() {
  const std::scoped_lock lock(mutex_);
  return peak_;
}

void Memory::obtain(size_t bytes, const std::function<void()>& from_driver) {
  const auto succeeds = [&] {
    if (limit_ != 0 && held_ + bytes > limit_) return false;
    try {
      from_driver();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::limit) throw;
      return false;
    }
    return true;
  };
  while (!succeeds()) {
    if (cache_.empty()) {
      fail(ErrorKind::limit, "cuda:{} is out of memory: {} more is needed, with {} in use and {} free{}.", device_,
           readable_bytes(bytes), readable_bytes(held_), readable_bytes(free_bytes()),
           limit_ == 0 ? "" : " within --gpu-memory");
    }
    empty_cache();
  }
  held_ += bytes;
  peak_ = std::max(peak_, held_);
}

void Memory::take_back(std::byte* data, size_t capacity) {
  const std::scoped_lock lock(mutex_);
  cache_.emplace(capacity, data);
  cached_ += capacity;
  if (cached_ > most_cached_bytes) empty_cache();
}

void Memory::empty_cache() {
  finish_quietly(*queue_);
  for (const auto& [capacity, data] : cache_) Releaser<cudaFree>()(data);
  cache_.clear();
  held_ -= std::exchange(cached_, 0);
}

}  // namespace treadle::cuda
