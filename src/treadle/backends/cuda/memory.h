#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "treadle/backends/cuda/device.h"
#include "treadle/backends/cuda/queue.h"

namespace treadle::cuda {

/// Hands out one device's memory, and counts it. All work is on one stream, so a block that is freed while kernels
/// still use it can be handed out again at once.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  /// A `limit` of 0 allows all that the device has free.
  Memory(std::shared_ptr<Queue> queue, uint64_t limit);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  /// Not zeroed.
  std::shared_ptr<DeviceBuffer> allocate(size_t size);
  std::shared_ptr<DeviceBuffer> allocate_zeroed(size_t size);
  /// A buffer, and an offset in it, aligned like a buffer.
  std::pair<std::shared_ptr<DeviceBuffer>, size_t> allocate_weight(size_t size);
  /// Zeroed, and committed on demand where the device can do that.
  std::shared_ptr<DeviceBuffer> reserve(size_t size);
  /// Commits all of a reserved buffer, unless its owner does that piece by piece.
  static void make_usable(Buffer& buffer);

  uint64_t free_bytes();
  uint64_t peak_bytes();

 private:
  class Block;
  class Pool;

  struct Slab {
    std::weak_ptr<DeviceBuffer> buffer;
    size_t used = 0;
  };

  /// Counts the `bytes` that `from_driver` gets. Where they do not fit, it empties the cache and tries again.
  void obtain(size_t bytes, const std::function<void()>& from_driver);
  void take_back(std::byte* data, size_t capacity);
  void empty_cache();

  std::shared_ptr<Queue> queue_;
  uint64_t limit_;
  int device_;
  size_t granularity_;
  std::recursive_mutex mutex_;
  uint64_t held_ = 0;  // cached blocks included
  uint64_t peak_ = 0;
  std::multimap<size_t, std::byte*> cache_;
  uint64_t cached_ = 0;
  std::vector<Slab> slabs_;
};

}  // namespace treadle::cuda
