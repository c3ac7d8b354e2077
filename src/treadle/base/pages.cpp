#include "treadle/base/pages.h"

#include <sys/mman.h>

#include <memory>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/base/huge_pages.h"
#include "treadle/base/poison.h"

namespace treadle {

Pages::Pages(size_t size) : size_(size) {
  mapping_ =
      ::mmap(nullptr, size + huge_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping_ == MAP_FAILED) {
    fail(ErrorKind::limit, "Cannot reserve {} of memory: {}.", readable_bytes(size), std::strerror(errno));
  }
  data_ = static_cast<std::byte*>(mapping_) + -reinterpret_cast<uintptr_t>(mapping_) % huge_size;
  poison_after(data_ + size_, true);
}

Pages::~Pages() {
  poison_after(data_ + size_, false);
  ::munmap(mapping_, size_ + huge_size);
}

void Pages::prefer_huge(size_t offset) {
  if (offset > 0) ::madvise(data_, std::min(offset, size_), MADV_NOHUGEPAGE);
  if (offset < size_) ::madvise(data_ + offset, size_ - offset, MADV_HUGEPAGE);
}

void prefer_huge_pages(void* start, size_t bytes) {
  if (std::align(Pages::huge_size, Pages::huge_size, start, bytes) != nullptr) {
    ::madvise(start, bytes / Pages::huge_size * Pages::huge_size, MADV_HUGEPAGE);
  }
}

}  // namespace treadle
