#include "treadle/core/backend.h"

namespace treadle {
namespace {

struct FinishedReadback final : Readback {
  std::span<const std::byte> wait() override { return bytes; }

  std::vector<std::byte> bytes;
};

}  // namespace

std::unique_ptr<Readback> Backend::download_later(const Buffer& buffer, size_t offset, size_t size) {
  auto readback = std::make_unique<FinishedReadback>();
  readback->bytes.resize(size);
  download(buffer, offset, readback->bytes);
  return readback;
}

}  // namespace treadle
