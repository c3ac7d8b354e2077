#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "treadle/backends/cuda/handles.h"
#include "treadle/backends/cuda/transfer.h"
#include "treadle/base/thread_pool.h"
#include "treadle/core/storage.h"

namespace treadle::cuda {

/// The one stream on which all of a device's work runs in order, and the way to it and back from the host.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  Queue(int device, const Properties& properties, int threads);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  /// Makes the device this thread's, and queues the uploads that were held back.
  const Stream& stream();

  /// Copies `bytes` before it returns, and waits only when the staging memory is full.
  void upload(std::byte* to, std::span<const std::byte> bytes);
  /// These three throw what a kernel has reported.
  void download(const std::byte* from, std::span<std::byte> bytes);
  std::unique_ptr<Readback> download_later(const std::byte* from, size_t size);
  void synchronize();

  Fault fault(const std::string& pattern);

 private:
  class PendingRead;

  /// Pinned memory, and the point in the stream after which the device no longer uses it.
  struct Staging {
    explicit Staging(size_t size) : memory(allocate_pinned(size)), done(make_event()), size(size) {}

    PinnedMemory memory;
    Event done;
    size_t size;
  };

  void flush();
  std::byte* stage(std::span<const std::byte> bytes);
  void hold_back(const Transfer& transfer);
  void throw_fault();

  Stream stream_;
  OwnedStream handle_;
  ThreadPool copiers_;
  std::recursive_mutex mutex_;

  std::deque<Staging> ring_;  // the first is being filled
  size_t filled_ = 0;
  Transfers held_back_;
  std::multimap<size_t, Staging> idle_reads_;

  PinnedMemory fault_record_;
  std::vector<std::string> fault_patterns_;
};

}  // namespace treadle::cuda
