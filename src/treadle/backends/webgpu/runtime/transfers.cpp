// The part of Context that moves bytes to and from the host. The device copies whole words only.
#include <algorithm>
#include <array>
#include <cstring>

#include "treadle/backends/webgpu/runtime/context.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr size_t word_bytes = 4;
constexpr size_t fault_bytes = 16;
constexpr size_t most_staged = 32 << 20;

size_t whole_words(size_t bytes) { return (bytes + word_bytes - 1) / word_bytes * word_bytes; }

}  // namespace

/// The fault record and then the words of `parts`, of which `size` bytes count after the first `skipped`.
class Context::Download final : public Readback {
 public:
  Download(std::shared_ptr<Context> context, const std::vector<DeviceBuffer::Place>& parts, size_t skipped, size_t size)
      : context_(std::move(context)),
        staged_bytes_(fault_bytes + whole_words(skipped + size)),
        skipped_(skipped),
        size_(size),
        staging_(context_->create_buffer(staged_bytes_, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst)) {
    submission_ = context_->submit([&](WGPUCommandEncoder encoder) {
      api().CommandEncoderCopyBufferToBuffer(encoder, context_->fault_buffer(), 0, staging_.get(), 0, fault_bytes);
      uint64_t at = fault_bytes;
      for (const auto& [buffer, offset, bytes, committed] : parts) {
        if (bytes > 0) api().CommandEncoderCopyBufferToBuffer(encoder, buffer, offset, staging_.get(), at, bytes);
        at += bytes;
      }
    });
  }

  std::span<const std::byte> wait() override {
    if (bytes_.empty()) fetch();
    context_->throw_fault(bytes_);
    return std::span(bytes_).subspan(fault_bytes + skipped_, size_);
  }

 private:
  void fetch() {
    context_->check();
    // Another thread's wait may be the one that sets it, and after a loss the library may do so at any later time.
    using Status = std::shared_ptr<std::atomic<int>>;
    const Status status = std::make_shared<std::atomic<int>>(0);
    const auto note = [](WGPUMapAsyncStatus outcome, WGPUStringView, void* result, void*) {
      **std::unique_ptr<Status>(static_cast<Status*>(result)) = outcome;
    };
    api().BufferMapAsync(
        staging_.get(), WGPUMapMode_Read, 0, staged_bytes_,
        {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = note, .userdata1 = new Status(status)});
    while (*status == 0) context_->wait_for(submission_);
    context_->check();
    if (*status != WGPUMapAsyncStatus_Success) fail(ErrorKind::io, "webgpu: the device is lost, and gave no result.");
    const auto* data = static_cast<const std::byte*>(api().BufferGetConstMappedRange(staging_.get(), 0, staged_bytes_));
    bytes_.assign(data, data + staged_bytes_);
    api().BufferUnmap(staging_.get());
  }

  std::shared_ptr<Context> context_;
  size_t staged_bytes_;
  size_t skipped_;
  size_t size_;
  Owned<WGPUBuffer> staging_;
  WGPUSubmissionIndex submission_ = 0;
  std::vector<std::byte> bytes_;
};

std::unique_ptr<Readback> Context::download_later(const DeviceBuffer& buffer, size_t offset, size_t size) {
  const size_t skipped = offset % word_bytes;
  std::vector<DeviceBuffer::Place> parts;
  for (size_t at = offset - skipped, end = whole_words(offset + size); size > 0 && at < end; at += parts.back().room) {
    parts.push_back(buffer.place_of(at));
    parts.back().room = std::min(parts.back().room, end - at);
  }
  return std::make_unique<Download>(shared_from_this(), parts, skipped, size);
}

std::vector<std::byte> Context::read(WGPUBuffer buffer, size_t size) {
  Download download(shared_from_this(), {{buffer, 0, size}}, 0, size);
  const std::span<const std::byte> bytes = download.wait();
  return {bytes.begin(), bytes.end()};
}

void Context::upload(const DeviceBuffer& buffer, size_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t skipped = offset % word_bytes;
    const DeviceBuffer::Place place = buffer.place_of(offset - skipped);
    size_t count = std::min({bytes.size() / word_bytes * word_bytes, place.room, most_staged});
    if (skipped == 0 && count > 0) {
      api().QueueWriteBuffer(queue(), place.buffer, place.offset, bytes.data(), count);
    } else {
      count = std::min(bytes.size(), word_bytes - skipped);
      std::array<std::byte, word_bytes> word = {};
      std::ranges::copy(download_later(buffer, offset - skipped, word_bytes)->wait(), word.begin());
      std::ranges::copy(bytes.first(count), word.begin() + skipped);
      api().QueueWriteBuffer(queue(), place.buffer, place.offset, word.data(), word_bytes);
    }
    check();
    if (count == most_staged) synchronize();  // the library holds a copy until the device has it
    offset += count;
    bytes = bytes.subspan(count);
  }
}

uint32_t Context::fault_code(const std::string& pattern) {
  const std::scoped_lock lock(mutex_);
  const size_t index = std::ranges::find(fault_patterns_, pattern) - fault_patterns_.begin();
  if (index == fault_patterns_.size()) fault_patterns_.push_back(pattern);
  return index + 1;
}

void Context::throw_fault(std::span<const std::byte> record) {
  std::array<int32_t, fault_bytes / word_bytes> words = {};
  std::memcpy(words.data(), record.data(), fault_bytes);
  if (words[0] == 0) return;
  const std::array<std::byte, fault_bytes> zeros = {};
  api().QueueWriteBuffer(queue(), fault_buffer(), 0, zeros.data(), fault_bytes);
  const std::scoped_lock lock(mutex_);
  throw Error(ErrorKind::invalid_argument,
              format_arguments(fault_patterns_.at(words[0] - 1), fmt::make_format_args(words[1], words[2])));
}

}  // namespace treadle::webgpu
