// An open device: its queue, its memory and its errors.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "treadle/backends/webgpu/properties.h"
#include "treadle/backends/webgpu/runtime/adapters.h"
#include "treadle/backends/webgpu/webgpu_backend.h"

namespace treadle::webgpu {

class Context;

inline constexpr WGPUBufferUsage tensor_usage =
    WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst;

/// One buffer of the device, or several that follow each other. A binding lies within one.
class DeviceBuffer final : public Buffer {
 public:
  /// It has no memory until `commit` or `commit_unmanaged`.
  DeviceBuffer(std::shared_ptr<Context> context, size_t size, size_t piece_bytes);
  ~DeviceBuffer() override;

  /// WebGPU cannot reserve addresses, so a piece that has to grow moves to a buffer of twice the size.
  void commit(size_t bytes) override;
  /// Finds all of its memory, unless `commit` has been called.
  void commit_unmanaged();

  struct Place {
    WGPUBuffer buffer;
    uint64_t offset;
    uint64_t room;       // bytes from there to the piece's end
    uint64_t committed;  // those of them that have memory
  };

  Place place_of(size_t offset) const;

 private:
  struct Piece {
    size_t size = 0;
    size_t committed = 0;
    Owned<WGPUBuffer> buffer;
  };

  void grow(Piece& piece, size_t bytes);

  std::shared_ptr<Context> context_;
  size_t piece_bytes_;
  std::vector<Piece> pieces_;
  bool is_managed_ = false;
};

class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const Adapter& adapter, const Options& options);

  WGPUDevice device() const { return device_.get(); }
  WGPUQueue queue() const { return queue_.get(); }
  const WGPULimits& limits() const { return limits_; }
  const Properties& properties() const { return properties_; }

  /// Throws what the library has reported to this thread since the last call, or that the device is lost. The library
  /// must not be asked to submit or wait after either.
  void check() const;
  /// Queues the commands that `encode` records.
  WGPUSubmissionIndex submit(const std::function<void(WGPUCommandEncoder)>& encode) const;
  /// Returns once that submission is done.
  void wait_for(WGPUSubmissionIndex submission) const;
  /// Destroys the device: at once, or just as the next submission begins.
  void lose(bool when_submitting);

  Owned<WGPUBuffer> create_buffer(uint64_t size, WGPUBufferUsage usage) const;
  /// Counts the buffers that have grown, after which bind groups must be made again.
  uint64_t growths() const { return growths_; }
  uint64_t free_bytes() const { return capacity_ - used_; }
  uint64_t peak_bytes() const { return peak_; }

  void upload(const DeviceBuffer& buffer, size_t offset, std::span<const std::byte> bytes);
  std::unique_ptr<Readback> download_later(const DeviceBuffer& buffer, size_t offset, size_t size);
  /// The first bytes of any buffer, once all queued work is done.
  std::vector<std::byte> read(WGPUBuffer buffer, size_t size);
  void synchronize() { read(fault_buffer(), 0); }

  /// Where shaders report bad values: the code of a message, a value and a limit. Each download takes it along.
  WGPUBuffer fault_buffer() const { return faults_.get(); }
  uint32_t fault_code(const std::string& pattern);
  /// What stands for an absent tensor. One buffer cannot be both read-only and writable in a dispatch.
  WGPUBuffer placeholder(bool read_only) const { return placeholders_[read_only ? 1 : 0].get(); }

 private:
  friend class DeviceBuffer;
  class Download;

  void open(const Adapter& adapter);
  /// Makes a call in which the library gives up if the device is lost, and then throws.
  void guard(std::string_view during, const std::function<void()>& call) const;
  void throw_fault(std::span<const std::byte> record);

  WGPULimits limits_ = {};
  Properties properties_;
  uint64_t capacity_ = 0;
  std::atomic<uint64_t> used_ = 0;
  std::atomic<uint64_t> peak_ = 0;
  std::atomic<uint64_t> growths_ = 0;
  mutable std::mutex mutex_;
  mutable std::string loss_;  // why the device is lost
  std::atomic<bool> is_doomed_ = false;
  std::vector<std::string> fault_patterns_;
  Owned<WGPUDevice> device_;
  Owned<WGPUQueue> queue_;
  Owned<WGPUBuffer> faults_;
  Owned<WGPUBuffer> placeholders_[2];
  Owned<WGPUBuffer> anchor_;
};

}  // namespace treadle::webgpu
