#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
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

/// The dtype whose elements are a `T`. Only the types that have one specialize it.
template <class T>
constexpr DType dtype_of() = delete;
template <>
constexpr DType dtype_of<double>() {
  return DType::f64;
}
template <>
constexpr DType dtype_of<float>() {
  return DType::f32;
}
template <>
constexpr DType dtype_of<int64_t>() {
  return DType::i64;
}
template <>
constexpr DType dtype_of<int32_t>() {
  return DType::i32;
}
template <>
constexpr DType dtype_of<int16_t>() {
  return DType::i16;
}
template <>
constexpr DType dtype_of<int8_t>() {
  return DType::i8;
}
template <>
constexpr DType dtype_of<uint8_t>() {
  return DType::u8;
}

struct GradientNode;

/// A strided view of a storage. Copies and views share the bytes. A default-made tensor is undefined, and stands for
/// an absent optional input.
class Tensor {
 public:
  // Out of line, because nearly every function copies tensors and would otherwise compile these again.
  Tensor();
  Tensor(const Tensor& other);
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(const Tensor& other);
  Tensor& operator=(Tensor&& other) noexcept;
  ~Tensor();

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
  /// Any view of a plain dtype that stays within the storage. `strides` and `first`, its start from this view's, count
  /// values and are not negative.
  Tensor as_strided(Shape shape, Shape strides, int64_t first = 0) const;

  /// Its place on the gradient tape; null where no gradient flows through it.
  const std::shared_ptr<GradientNode>& gradient_node() const { return gradient_node_; }
  bool requires_gradient() const { return gradient_node_ != nullptr; }
  /// The same view at another place on the tape, or at none.
  Tensor with_gradient_node(std::shared_ptr<GradientNode> node) const;
  Tensor detach() const;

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
  std::shared_ptr<GradientNode> gradient_node_;
};

/// "f32 [4, 576]"
std::string to_string(const Tensor& tensor);

}  // namespace treadle
