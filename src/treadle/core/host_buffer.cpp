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

std::shared_ptr<HostBuffer> allocate(size_t size, size_t huge_from) {
  if (size < 256 << 10) return std::make_shared<HeapBuffer>(size);
  auto pages = std::make_unique<Pages>(size);
  pages->prefer_huge(huge_from);
  return std::make_shared<PagesBuffer>(std::move(pages), size);
}

}  // namespace

// The start stays on small pages, so that a large buffer of which little is used costs little.
std::shared_ptr<HostBuffer> allocate_host_buffer(size_t size) { return allocate(size, Pages::huge_size); }

std::shared_ptr<HostBuffer> allocate_on_small_pages(size_t size) { return allocate(size, size); }

std::shared_ptr<HostBuffer> map_host_buffer(const std::filesystem::path& path) {
  return std::make_shared<FileBuffer>(std::make_unique<MappedFile>(path));
}

}  // namespace treadle
