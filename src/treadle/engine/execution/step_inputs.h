#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle {

/// The f32 and i32 tensors that a program reads, as views of one buffer, so that a step fills them with one upload.
class StepInputs {
 public:
  template <class T>
  struct Field {
    Shape shape;
    int64_t first = 0;  // in values
    int64_t count = 0;
  };

  /// Only before `allocate`.
  template <class T>
  Field<T> add(Shape shape) {
    static_assert(sizeof(T) == value_bytes);
    const int64_t count = element_count(shape);
    const int64_t first = std::exchange(count_, count_ + (count + alignment - 1) / alignment * alignment);
    return {std::move(shape), first, count};
  }

  void allocate(Backend& backend) {
    all_ = Tensor::zeros({{count_}, DType::i32}, backend);
    staged_.resize(count_ * value_bytes);
  }

  template <class T>
  Tensor tensor(const Field<T>& field) const {
    const Tensor all(all_.storage(), {{count_}, dtype_of<T>()});
    return all.slice(0, field.first, field.first + field.count).reshape(field.shape);
  }

  /// What the next upload sends.
  template <class T>
  std::span<T> operator[](const Field<T>& field) {
    return {reinterpret_cast<T*>(staged_.data()) + field.first, static_cast<size_t>(field.count)};
  }

  void upload() const { all_.write_bytes(staged_); }

  void upload_if_changed() {
    if (staged_ == sent_) return;
    upload();
    sent_ = staged_;
  }

 private:
  static constexpr int64_t value_bytes = 4;
  static constexpr int64_t alignment = 4;  // in values, for loads of 16 bytes

  int64_t count_ = 0;
  Tensor all_;
  std::vector<std::byte> staged_;
  std::vector<std::byte> sent_;
};

}  // namespace treadle
