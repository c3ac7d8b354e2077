#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "treadle/base/pages.h"

namespace treadle::ml {

/// Zeroed plain values. A large array lies on huge pages, which speeds its first touch and scattered reads.
template <class T>
class LargeArray {
 public:
  explicit LargeArray(int64_t count) {
    if (count * sizeof(T) < Pages::huge_size) {
      small_.resize(count);
      data_ = small_.data();
    } else {
      pages_ = std::make_unique<Pages>(count * sizeof(T));
      pages_->prefer_huge(0);
      data_ = reinterpret_cast<T*>(pages_->data());
    }
  }

  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](int64_t index) { return data_[index]; }
  const T& operator[](int64_t index) const { return data_[index]; }

 private:
  std::vector<T> small_;
  std::unique_ptr<Pages> pages_;
  T* data_;
};

}  // namespace treadle::ml
