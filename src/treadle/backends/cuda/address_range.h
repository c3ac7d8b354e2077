#pragma once

#include <cstddef>

namespace treadle::cuda {

/// Device addresses that get memory from their start, piece by piece, without moving.
class AddressRange {
 public:
  /// Of which sizes must be multiples; 0 where the device has no virtual memory.
  static size_t granularity(int device);

  AddressRange(int device, size_t size);
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  /// The device must have finished with it.
  ~AddressRange();

  std::byte* data() const { return data_; }
  /// Puts memory, not zeroed, behind the next `bytes`.
  void extend(size_t bytes);

 private:
  int device_;
  size_t size_;
  std::byte* data_ = nullptr;
  size_t mapped_ = 0;
};

}  // namespace treadle::cuda
