#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "treadle/core/storage.h"
#include "treadle/quant/dtype.h"

namespace treadle {

using Shape = std::vector<int64_t>;

/// "[4, 576]"
std::string to_string(const Shape& shape);
/// The product of the dimensions. A negative dimension or an overflow is an error.
int64_t element_count(const Shape& shape);

struct TensorSpec {
  Shape shape;
  DType dtype = DType::f32;
};

/// The dtype whose elements are a `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, int32_t> || std::is_same_v<T, uint8_t>);
  if (std::is_same_v<T, float>) return DType::f32;
  return std::is_same_v<T, int32_t> ? DType::i32 : DType::u8;
}

/// A strided view of a storage. Copies and views share the bytes. A default-made tensor is undefined, and stands for
/// an absent optional input.
class Tensor {
 public:
  Tensor() = default;
  /// A contiguous tensor at the start of `storage`.
  Tensor(std::shared_ptr<Storage> storage, TensorSpec spec);

  static Tensor zeros(TensorSpec spec, Backend& backend);
  /// Host data that is on no device, such as a file's tensor. Ops take it after `to` or `Backend::load_weight`.
  static Tensor on_host(TensorSpec spec);
  static Tensor on_host(TensorSpec spec, std::shared_ptr<HostBuffer> buffer, size_t offset);
  /// A tensor whose memory is given later, by dispatch or by a capture's planner.
  static Tensor unplaced(TensorSpec spec, Backend& backend);

  template <class T>
  static Tensor from(const std::vector<T>& values, Shape shape, Backend& backend) {
    Tensor tensor = zeros({std::move(shape), dtype_of<T>()}, backend);
    tensor.write(values);
    return tensor;
  }

  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// In values, also for a block format.
  const Shape& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// A negative `dimension` counts from the end, here and below.
  int64_t size(int dimension) const { return shape_[axis(dimension)]; }
  int64_t count() const { return element_count(shape_); }
  /// The bytes of its values in the plain, contiguous form.
  int64_t bytes() const { return byte_size(dtype_, count()); }
  bool is_contiguous() const;
  /// `dimension` counted from the start, or an error.
  int axis(int dimension) const;

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  Layout layout() const { return storage_->layout; }
  /// Bytes into the storage.
  size_t offset() const { return offset_; }
  /// An error for host data.
  Backend& backend() const;

  /// Views. `reshape` needs a contiguous tensor, and infers one dimension given as -1.
  Tensor reshape(Shape shape) const;
  Tensor slice(int dimension, int64_t begin, int64_t end) const;
  Tensor transpose(int first, int second) const;
  Tensor unsqueeze(int dimension) const;
  Tensor broadcast_to(const Shape& shape) const;

  /// A copy of a contiguous tensor on `backend`.
  Tensor to(Backend& backend) const;

  /// Copy all of a contiguous, plain tensor to or from the host, at once, and after the work that precedes.
  void read_bytes(std::span<std::byte> bytes) const;
  void write_bytes(std::span<const std::byte> bytes) const;
  /// Like `read_bytes`, but does not wait: the result holds the values that the work queued so far leaves.
  std::unique_ptr<Readback> read_later() const;

  template <class T>
  std::vector<T> read() const {
    require_dtype(dtype_of<T>());
    std::vector<T> values(count());
    read_bytes(std::as_writable_bytes(std::span(values)));
    return values;
  }

  template <class T>
  void write(const std::vector<T>& values) const {
    require_dtype(dtype_of<T>());
    write_bytes(std::as_bytes(std::span(values)));
  }

  /// The first element of host data or of a CPU tensor. It may be unaligned in a file.
  std::byte* host_data() const {
    return static_cast<HostBuffer&>(*storage_->buffer).data() + storage_->offset + offset_;
  }

 private:
  void require_dtype(DType dtype) const;
  void require_plain(const char* action) const;
  void require_transfer(size_t size) const;

  std::shared_ptr<Storage> storage_;
  size_t offset_ = 0;
  Shape shape_;
  Shape strides_;
  DType dtype_ = DType::f32;
};

/// "f32 [4, 576]"
std::string to_string(const Tensor& tensor);

}  // namespace treadle
