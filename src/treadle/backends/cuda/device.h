#pragma once

#include <memory>
#include <string>

#include "treadle/backends/cuda/stream.h"
#include "treadle/core/backend.h"

namespace treadle {
class ThreadPool;
}

namespace treadle::cuda {

class DeviceBuffer : public Buffer {
 public:
  DeviceBuffer(std::byte* data, size_t size) : Buffer(size), data_(data) {}

  /// A device address, aligned to 256 bytes.
  std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

/// The CUDA backend, as its kernels and its weight loader see it.
class Device : public Backend {
 public:
  virtual const Properties& properties() const = 0;
  /// For work outside a program, such as repacking a weight. It follows all uploads so far.
  virtual const Stream& stream() = 0;
  /// The host's workers.
  virtual ThreadPool& threads() = 0;

  /// Memory for a weight, not zeroed.
  virtual std::shared_ptr<Storage> allocate_weight(size_t size, Layout layout) = 0;
  /// Zeroed memory for a cache pool, which is committed from its start as `Buffer::commit` asks.
  virtual std::shared_ptr<Storage> reserve(size_t size, Layout layout) = 0;

  /// `pattern` is the error's message, in which {0} is the reported value and {1} the limit.
  virtual Fault fault(const std::string& pattern) = 0;
};

/// The device address of a tensor's first element, or null for an undefined tensor. A node's tensors have one only
/// once its launches are called.
template <class T>
T* data(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  const Storage& storage = *tensor.storage();
  return reinterpret_cast<T*>(static_cast<DeviceBuffer&>(*storage.buffer).data() + storage.offset + tensor.offset());
}

}  // namespace treadle::cuda
