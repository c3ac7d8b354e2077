#include "treadle/core/tensor.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/core/backend.h"
#include "treadle/core/host_buffer.h"
#include "treadle/core/tape.h"
#include "treadle/core/transfer.h"

namespace treadle {
namespace {

Shape contiguous_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

size_t checked_bytes(const TensorSpec& spec) {
  const int64_t block = block_values(spec.dtype);
  if (block > 1 && (spec.shape.empty() || spec.shape.back() % block != 0)) {
    fail(ErrorKind::invalid_argument, "A {} tensor needs rows that are a multiple of {}, but the shape is {}.",
         name(spec.dtype), block, to_string(spec.shape));
  }
  return byte_size(spec.dtype, element_count(spec.shape));
}

}  // namespace

std::string to_string(const Shape& shape) {
  return formatted("[{}]", joined(shape, ", ", [](int64_t size) { return std::to_string(size); }));
}

std::string to_string(const Tensor& tensor) {
  return tensor.defined() ? formatted("{} {}", name(tensor.dtype()), to_string(tensor.shape())) : "undefined";
}

int64_t element_count(const Shape& shape) {
  constexpr int64_t most = int64_t{1} << 56;  // so that byte counts and strides cannot overflow either
  int64_t product = 1;                        // of the dimensions that are not 0
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0 || size > most / product) fail(ErrorKind::limit, "The shape {} is impossible.", to_string(shape));
    product *= std::max<int64_t>(size, 1);
    empty = empty || size == 0;
  }
  return empty ? 0 : product;
}

Tensor::Tensor() = default;
Tensor::Tensor(const Tensor& other) = default;
Tensor::Tensor(Tensor&& other) noexcept = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor& Tensor::operator=(Tensor&& other) noexcept = default;
Tensor::~Tensor() = default;

Tensor Tensor::with_gradient_node(std::shared_ptr<GradientNode> node) const {
  Tensor view = *this;
  view.gradient_node_ = std::move(node);
  return view;
}

Tensor Tensor::detach() const { return with_gradient_node(nullptr); }

Tensor::Tensor(std::shared_ptr<Storage> storage, TensorSpec spec) : storage_(std::move(storage)), dtype_(spec.dtype) {
  if (const size_t size = checked_bytes(spec); layout() == Layout::plain && size > storage_->size) {
    fail(ErrorKind::invalid_argument, "{} {} needs {} bytes, but its storage has {}.", name(dtype_),
         to_string(spec.shape), size, storage_->size);
  }
  shape_ = std::move(spec.shape);
  strides_ = contiguous_strides(shape_);
}

Tensor Tensor::unplaced(TensorSpec spec, Backend& backend) {
  auto storage = std::make_shared<Storage>(Storage{.backend = backend.shared_from_this(), .size = checked_bytes(spec)});
  return {std::move(storage), std::move(spec)};
}

Tensor Tensor::zeros(TensorSpec spec, Backend& backend) {
  Tensor tensor = unplaced(std::move(spec), backend);
  tensor.storage_->buffer = backend.allocate(tensor.storage_->size);
  return tensor;
}

Tensor Tensor::on_host(TensorSpec spec) {
  auto buffer = allocate_host_buffer(checked_bytes(spec));
  return on_host(std::move(spec), std::move(buffer), 0);
}

Tensor Tensor::on_host(TensorSpec spec, std::shared_ptr<HostBuffer> buffer, size_t offset) {
  const size_t size = checked_bytes(spec);
  if (offset > buffer->size() || size > buffer->size() - offset) {
    fail(ErrorKind::invalid_argument, "{} bytes at offset {} pass the end of a buffer of {}.", size, offset,
         buffer->size());
  }
  return {std::make_shared<Storage>(Storage{.size = size, .buffer = std::move(buffer), .offset = offset}),
          std::move(spec)};
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (int i = rank() - 1; i >= 0; --i) {
    if (shape_[i] != 1 && strides_[i] != expected) return count() == 0;
    expected *= shape_[i];
  }
  return true;
}

int Tensor::axis(int dimension) const {
  if (dimension < -rank() || dimension >= rank()) {
    fail(ErrorKind::invalid_argument, "{} has no dimension {}.", to_string(*this), dimension);
  }
  return dimension < 0 ? dimension + rank() : dimension;
}

Backend& Tensor::backend() const {
  if (!defined()) fail(ErrorKind::invalid_argument, "The tensor is undefined.");
  if (!storage_->backend) {
    fail(ErrorKind::invalid_argument, "{} is host data. Move it to a device with `to`.", to_string(*this));
  }
  return *storage_->backend;
}

Tensor Tensor::to(Backend& backend) const {
  Tensor copy = zeros({shape_, dtype_}, backend);
  std::vector<std::byte> staged(bytes());
  read_bytes(staged);
  copy.write_bytes(staged);
  return taped_transfer(*this, std::move(copy));
}

void Tensor::read_bytes(std::span<std::byte> bytes) const {
  require_transfer(bytes.size());
  if (storage_->backend) {
    storage_->backend->download(*storage_->buffer, storage_->offset + offset_, bytes);
  } else {
    std::copy_n(host_data(), bytes.size(), bytes.data());
  }
}

std::unique_ptr<Readback> Tensor::read_later() const {
  require_transfer(bytes());
  return backend().download_later(*storage_->buffer, storage_->offset + offset_, bytes());
}

void Tensor::write_bytes(std::span<const std::byte> bytes) const {
  require_transfer(bytes.size());
  const auto* host = dynamic_cast<const HostBuffer*>(storage_->buffer.get());
  if (host != nullptr && !host->writable()) {
    fail(ErrorKind::invalid_argument, "{} is part of a file and cannot be written.", to_string(*this));
  }
  ++storage_->version;
  if (storage_->backend) {
    storage_->backend->upload(*storage_->buffer, storage_->offset + offset_, bytes);
  } else {
    std::copy_n(bytes.data(), bytes.size(), host_data());
  }
}

Tensor Tensor::reshape(Shape shape) const {
  require_plain("reshape");
  const Shape asked = shape;
  if (const auto inferred = std::ranges::find(shape, -1); inferred != shape.end()) {
    *inferred = 1;
    *inferred = count() / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count() || !is_contiguous()) {
    fail(ErrorKind::invalid_argument, "reshape: {}{} cannot be viewed as {}.", is_contiguous() ? "" : "the strided ",
         to_string(*this), to_string(asked));
  }
  Tensor view(storage_, {std::move(shape), dtype_});
  view.offset_ = offset_;
  if (!requires_gradient()) return view;
  return tape::record_view("reshape", *this, std::move(view),
                           [shape = shape_](const Tensor& gradient) { return tape::dense(gradient).reshape(shape); });
}

void Tensor::require_dtype(DType dtype) const {
  if (dtype != dtype_) fail(ErrorKind::invalid_argument, "{} does not hold {} values.", to_string(*this), name(dtype));
}

void Tensor::require_plain(const char* action) const {
  if (!defined()) fail(ErrorKind::invalid_argument, "{}: the tensor is undefined.", action);
  if (layout() != Layout::plain) {
    fail(ErrorKind::unsupported, "{}: {} is in a layout that is private to its backend.", action, to_string(*this));
  }
}

void Tensor::require_transfer(size_t size) const {
  require_plain("copy");
  if (!storage_->buffer) fail(ErrorKind::invalid_argument, "A tensor has no values while it is being captured.");
  if (!is_contiguous()) fail(ErrorKind::invalid_argument, "{} is strided. Call `contiguous` first.", to_string(*this));
  if (size != static_cast<size_t>(bytes())) {
    fail(ErrorKind::invalid_argument, "{} has {} bytes, not {}.", to_string(*this), bytes(), size);
  }
}

}  // namespace treadle
