#include "treadle/backends/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "treadle/base/format.h"

namespace treadle::cuda {
namespace {

constexpr size_t staging_bytes = 8 << 20;
constexpr size_t most_stagings = 4;
constexpr int most_copiers = 8;  // enough to fill the bus from a mapped file

}  // namespace

class Queue::PendingRead final : public Readback {
 public:
  PendingRead(std::shared_ptr<Queue> queue, Staging staging, size_t size)
      : queue_(std::move(queue)), staging_(std::move(staging)), size_(size) {}
  PendingRead(const PendingRead&) = delete;
  PendingRead& operator=(const PendingRead&) = delete;

  ~PendingRead() override {
    const std::scoped_lock lock(queue_->mutex_);
    const size_t size = staging_.size;
    if (size <= staging_bytes) queue_->idle_reads_.emplace(size, std::move(staging_));
  }

  std::span<const std::byte> wait() override {
    check(cudaEventSynchronize(staging_.done.get()), "finish its work");
    queue_->throw_fault();
    return {staging_.memory.get(), size_};
  }

 private:
  std::shared_ptr<Queue> queue_;
  Staging staging_;
  size_t size_;
};

Queue::Queue(int device, const Properties& properties, int threads)
    : stream_{.device = device, .properties = properties}, copiers_(std::min(threads, most_copiers)) {
  check(cudaSetDevice(device), "open the device");
  handle_ = make_stream();
  stream_.handle = handle_.get();
  ring_.emplace_back(staging_bytes);
  fault_record_ = allocate_pinned(sizeof(FaultRecord));
  std::memset(fault_record_.get(), 0, sizeof(FaultRecord));
}

Queue::~Queue() { Releaser<cudaStreamSynchronize>()(stream_.handle); }

const Stream& Queue::stream() {
  const std::scoped_lock lock(mutex_);
  flush();
  return stream_;
}

void Queue::flush() {
  check(cudaSetDevice(stream_.device), "select the device");
  if (held_back_.count > 0) launch_transfers(std::exchange(held_back_, {}), stream_);
}

std::byte* Queue::stage(std::span<const std::byte> bytes) {
  if (filled_ + bytes.size() > staging_bytes) {
    flush();
    check(cudaEventRecord(ring_.front().done.get(), stream_.handle), "mark an upload");
    if (ring_.size() < most_stagings) {
      ring_.emplace_front(staging_bytes);
    } else {
      std::rotate(ring_.begin(), ring_.end() - 1, ring_.end());
      check(cudaEventSynchronize(ring_.front().done.get()), "finish an upload");
    }
    filled_ = 0;
  }
  std::byte* staged = ring_.front().memory.get() + filled_;
  filled_ += divide_up(bytes.size(), sizeof(uint4)) * sizeof(uint4);

  constexpr size_t piece = 256 << 10;
  const auto copy_piece = [&](int64_t index) {
    const size_t at = index * piece;
    std::memcpy(staged + at, bytes.data() + at, std::min(piece, bytes.size() - at));
  };
  if (bytes.size() <= piece) {
    copy_piece(0);
  } else {
    copiers_.for_each(static_cast<int64_t>(divide_up(bytes.size(), piece)), copy_piece);
  }
  return staged;
}

void Queue::hold_back(const Transfer& transfer) {
  const auto overlaps = [&](const Transfer& other) {
    return transfer.to < other.to + other.size && other.to < transfer.to + transfer.size;
  };
  if (held_back_.count == Transfers::most ||
      std::any_of(held_back_.items, held_back_.items + held_back_.count, overlaps))
    flush();
  held_back_.items[held_back_.count++] = transfer;
}

void Queue::upload(std::byte* to, std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < bytes.size(); at += staging_bytes) {
    const size_t size = std::min(staging_bytes, bytes.size() - at);
    const std::byte* staged = stage(bytes.subspan(at, size));
    if (size <= Transfer::most_bytes) {
      hold_back({.to = to + at, .from = staged, .size = size});
    } else {
      check(cudaMemcpyAsync(to + at, staged, size, cudaMemcpyHostToDevice, stream().handle), "upload");
    }
  }
}

void Queue::download(const std::byte* from, std::span<std::byte> bytes) {
  if (!bytes.empty()) {
    check(cudaMemcpyAsync(bytes.data(), from, bytes.size(), cudaMemcpyDeviceToHost, stream().handle), "download");
  }
  synchronize();
}

std::unique_ptr<Readback> Queue::download_later(const std::byte* from, size_t size) {
  const std::scoped_lock lock(mutex_);
  flush();
  const size_t room = size > staging_bytes ? size : std::bit_ceil(std::max<size_t>(size, 4096));
  auto idle = idle_reads_.extract(room);
  Staging staging = idle ? std::move(idle.mapped()) : Staging(room);
  if (size <= Transfer::most_bytes) {
    launch_transfers({.items = {{.to = staging.memory.get(), .from = from, .size = size}}, .count = 1}, stream_);
  } else {
    check(cudaMemcpyAsync(staging.memory.get(), from, size, cudaMemcpyDeviceToHost, stream_.handle), "download");
  }
  check(cudaEventRecord(staging.done.get(), stream_.handle), "mark a download");
  return std::make_unique<PendingRead>(shared_from_this(), std::move(staging), size);
}

void Queue::synchronize() {
  check(cudaStreamSynchronize(stream().handle), "finish its work");
  throw_fault();
}

Fault Queue::fault(const std::string& pattern) {
  const std::scoped_lock lock(mutex_);
  const auto index = std::ranges::find(fault_patterns_, pattern) - fault_patterns_.begin();
  if (index == std::ssize(fault_patterns_)) fault_patterns_.push_back(pattern);
  return {.record = reinterpret_cast<FaultRecord*>(fault_record_.get()), .message = static_cast<int32_t>(index + 1)};
}

void Queue::throw_fault() {
  const std::scoped_lock lock(mutex_);
  auto* record = reinterpret_cast<FaultRecord*>(fault_record_.get());
  if (record->message == 0) return;
  // Work that was queued later may still be writing the record.
  check(cudaStreamSynchronize(stream_.handle), "finish its work");
  const FaultRecord found = std::exchange(*record, {});
  throw Error(ErrorKind::invalid_argument,
              format_arguments(fault_patterns_.at(found.message - 1), fmt::make_format_args(found.value, found.limit)));
}

}  // namespace treadle::cuda
