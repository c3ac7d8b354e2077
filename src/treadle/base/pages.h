#pragma once

#include <cstddef>

namespace treadle {

/// Zeroed memory straight from the system, aligned to a huge page. It reserves addresses; a page becomes resident
/// when it is first written.
class Pages {
 public:
  static constexpr size_t huge_size = size_t{2} << 20;

  explicit Pages(size_t size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  /// Asks for huge pages from `offset` on, and small ones before it. The system may decline.
  void prefer_huge(size_t offset);

 private:
  void* mapping_;
  std::byte* data_;
  size_t size_;
};

}  // namespace treadle
