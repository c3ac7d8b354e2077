#include <algorithm>
#include <utility>

#include "treadle/backends/webgpu/runtime/context.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr size_t least_growth = 1 << 20;

size_t whole_vectors(size_t bytes) { return round_up(static_cast<int64_t>(bytes), vector_bytes); }

}  // namespace

DeviceBuffer::DeviceBuffer(std::shared_ptr<Context> context, size_t size, size_t piece_bytes)
    : Buffer(size), context_(std::move(context)), piece_bytes_(piece_bytes) {
  for (size_t done = 0; done < size; done += piece_bytes) pieces_.push_back({std::min(piece_bytes, size - done)});
}

DeviceBuffer::~DeviceBuffer() {
  for (const Piece& piece : pieces_) context_->used_ -= piece.committed;
}

void DeviceBuffer::commit(size_t bytes) {
  for (Piece& piece : pieces_) {
    const size_t needed = std::min(bytes, piece.size);
    if (needed > piece.committed) {
      const size_t roomy = std::max(least_growth, 2 * piece.committed);
      grow(piece, std::min(piece.size, whole_vectors(std::max(needed, roomy))));
      if (is_managed_) ++context_->growths_;
    }
    bytes -= needed;
  }
  is_managed_ = true;
}

void DeviceBuffer::commit_unmanaged() {
  if (!is_managed_) commit(size());
}

void DeviceBuffer::grow(Piece& piece, size_t bytes) {
  Context& context = *context_;
  const size_t more = bytes - piece.committed;
  if (more > context.free_bytes()) {
    fail(ErrorKind::limit,
         "webgpu is out of memory: {} more are needed, with {} in use of {}. Try --quantize, a smaller --context or a "
         "larger --gpu-memory.",
         readable_bytes(more), readable_bytes(context.used_), readable_bytes(context.capacity_));
  }
  const Owned<WGPUBuffer> larger = context.create_buffer(whole_vectors(bytes), tensor_usage);
  if (piece.buffer) {
    const WGPUSubmissionIndex copy = context.submit([&](WGPUCommandEncoder encoder) {
      api().CommandEncoderCopyBufferToBuffer(encoder, piece.buffer.get(), 0, larger.get(), 0, piece.committed);
    });
    // Old bind groups would keep its memory, and without the wait all pools would be there twice.
    context.wait_for(copy);
    api().BufferDestroy(piece.buffer.get());
  }
  piece.buffer = larger;
  piece.committed = bytes;
  const uint64_t used = context.used_ += more;
  context.peak_ = std::max<uint64_t>(context.peak_, used);
}

DeviceBuffer::Place DeviceBuffer::place_of(size_t offset) const {
  const Piece& piece = pieces_.at(offset / piece_bytes_);
  const size_t inside = offset % piece_bytes_;
  const size_t end = &piece == &pieces_.back() ? whole_vectors(piece.size) : piece.size;
  const size_t committed = piece.committed == piece.size ? end : piece.committed;
  return {piece.buffer.get(), inside, end - inside, committed - std::min(committed, inside)};
}

}  // namespace treadle::webgpu
