#include "treadle/io/npy.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/npy_header.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {
namespace {

/// Copies the values that lie at `strides` into row-major order.
void copy_in_order(const std::byte* from, const TensorSpec& spec, const Shape& strides, std::byte* to) {
  const int64_t size = block_bytes(spec.dtype);
  Shape place(strides.size());
  int64_t offset = 0;
  for (int64_t left = element_count(spec.shape); left > 0; --left) {
    to = std::copy_n(from + offset * size, size, to);
    for (size_t i = place.size(); i-- > 0;) {
      offset += strides[i];
      if (++place[i] < spec.shape[i]) break;
      offset -= strides[i] * std::exchange(place[i], 0);
    }
  }
}

/// The values in row-major order, as host data or where they lie.
Tensor dense_values(const Tensor& x) {
  if (x.is_contiguous()) return x;
  const Tensor whole(x.storage(), {{static_cast<int64_t>(x.storage()->size)}, DType::u8});
  std::vector<std::byte> bytes(whole.bytes());
  whole.read_bytes(bytes);
  Tensor dense = Tensor::on_host({x.shape(), x.dtype()});
  copy_in_order(bytes.data() + x.offset(), {x.shape(), x.dtype()}, x.strides(), dense.host_data());
  return dense;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::span bytes = file.bytes();
  const NpyHeader header = parse_npy_header({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, path.string());
  const auto& [shape, dtype] = header.spec;
  Tensor tensor = Tensor::on_host(header.spec);
  if (header.fortran_order) {
    Shape strides(shape.size(), 1);
    for (size_t i = 1; i < shape.size(); ++i) strides[i] = strides[i - 1] * shape[i - 1];
    copy_in_order(bytes.data() + header.size, header.spec, strides, tensor.host_data());
  } else {
    tensor.write_bytes(bytes.subspan(header.size));
  }
  const std::span values(tensor.host_data(), tensor.bytes());
  const int64_t size = block_bytes(dtype) / (is_complex(dtype) ? 2 : 1);
  for (auto at = values.begin(); header.big_endian && at < values.end(); at += size) std::reverse(at, at + size);
  if (dtype == DType::boolean) {  // to NumPy any byte but 0 is true, and to kernels only 1
    for (std::byte& value : values) value = std::min(value, std::byte{1});
  }
  return tensor;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (!tensor.defined()) fail(ErrorKind::invalid_argument, "{}: the tensor to write is undefined.", path.string());
  const std::string header = format_npy_header({tensor.shape(), tensor.dtype()}, path.string());
  std::vector<std::byte> bytes(tensor.bytes());
  dense_values(tensor).read_bytes(bytes);
  AtomicFile file(path);
  file.write(header);
  file.write(bytes);
  file.commit();
}

NpyWriter::NpyWriter(const std::filesystem::path& path, const Shape& shape)
    : path_(path), total_(element_count(shape)), file_(path) {
  file_.write(format_npy_header({shape, DType::f32}, path_.string()));
}

void NpyWriter::write(std::span<const float> values) {
  if (std::ssize(values) > total_ - written_) {
    fail(ErrorKind::invalid_argument, "{}: {} more values do not fit, since {} of {} are written.", path_.string(),
         values.size(), written_, total_);
  }
  file_.write(std::as_bytes(values));
  written_ += std::ssize(values);
}

void NpyWriter::commit() {
  if (written_ != total_) {
    fail(ErrorKind::invalid_argument, "{}: only {} of {} values are written.", path_.string(), written_, total_);
  }
  file_.commit();
}

}  // namespace treadle
