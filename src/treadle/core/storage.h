#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace treadle {

class Backend;

/// Memory that a backend owns. Each backend derives its own kind.
class Buffer {
 public:
  explicit Buffer(size_t size) : size_(size) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  size_t size() const { return size_; }

  /// For a cache pool: programs will touch only its first `bytes`, until a later call names more. A device that cannot
  /// find memory at the first touch finds it now; without any call, it finds it for the whole pool.
  virtual void commit(size_t /*bytes*/) {}

 private:
  size_t size_;
};

/// Memory that the host can address.
class HostBuffer : public Buffer {
 public:
  HostBuffer(std::byte* data, size_t size) : Buffer(size), data_(data) {}

  std::byte* data() const { return data_; }

  /// A file's bytes must not be written.
  virtual bool writable() const { return true; }
  /// Says that a range will not be read again soon. Its contents stay valid.
  virtual void release(size_t /*offset*/, size_t /*size*/) const {}

 private:
  std::byte* data_;
};

/// Bytes on their way from a device to the host.
class Readback {
 public:
  virtual ~Readback() = default;

  /// Waits for them, but not for work that was queued after them. They last as long as this object.
  virtual std::span<const std::byte> wait() = 0;
};

/// How a storage's bytes are arranged. All but `plain` are private to a backend, and only its own kernels read them.
enum class Layout { plain, matrix, keys, values };

/// The bytes that a tensor and its views share.
struct Storage {
  std::shared_ptr<Backend> backend;  // null for host data that is on no device
  size_t size = 0;
  Layout layout = Layout::plain;
  std::shared_ptr<Buffer> buffer;  // null while a capture has not yet placed it
  size_t offset = 0;               // bytes into the buffer
  uint64_t version = 0;  // counts the changes in place, so that the gradient tape sees one to a tensor that it saved
};

}  // namespace treadle
