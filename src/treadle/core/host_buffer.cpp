#include "treadle/core/host_buffer.h"

#include <algorithm>
#include <new>
#include <utility>

#include "treadle/base/pages.h"

namespace treadle {
namespace {

class HeapBuffer final : public HostBuffer {
 public:
  explicit HeapBuffer(size_t size) : HostBuffer(static_cast<std::byte*>(::operator new(size, alignment)), size) {
    std::fill_n(data(), size, std::byte{});
  }
  ~HeapBuffer() override { ::operator delete(data(), alignment); }

 private:
  static constexpr std::align_val_t alignment{64};
};

class PagesBuffer final : public HostBuffer {
 public:
  explicit PagesBuffer(std::unique_ptr<Pages> pages, size_t size)
      : HostBuffer(pages->data(), size), pages_(std::move(pages)) {}

 private:
  std::unique_ptr<Pages> pages_;
};

class FileBuffer final : public HostBuffer {
 public:
  explicit FileBuffer(std::unique_ptr<MappedFile> file)
      : HostBuffer(const_cast<std::byte*>(file->bytes().data()), file->bytes().size()), file_(std::move(file)) {}

  bool writable() const override { return false; }
  void release(size_t offset, size_t size) const override { file_->release(offset, size); }

 private:
  std::unique_ptr<MappedFile> file_;
};

}  // namespace

std::shared_ptr<HostBuffer> allocate_host_buffer(size_t size) {
  if (size < 256 << 10) return std::make_shared<HeapBuffer>(size);
  auto pages = std::make_unique<Pages>(size);
  // The start stays on small pages, so that a large buffer of which little is used costs little.
  pages->prefer_huge(Pages::huge_size);
  return std::make_shared<PagesBuffer>(std::move(pages), size);
}

std::shared_ptr<HostBuffer> map_host_buffer(const std::filesystem::path& path) {
  return std::make_shared<FileBuffer>(std::make_unique<MappedFile>(path));
}

}  // namespace treadle
