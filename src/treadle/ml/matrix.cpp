#include "treadle/ml/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/ml/routines.h"
#include "treadle/quant/codec.h"

namespace treadle::ml {
namespace {

void require_readable(const Tensor& tensor, std::string_view what) {
  if (!tensor.defined()) fail(ErrorKind::invalid_argument, "{} is undefined.", what);
  if (tensor.layout() != Layout::plain || dynamic_cast<const HostBuffer*>(tensor.storage()->buffer.get()) == nullptr) {
    fail(ErrorKind::unsupported, "{} is not in the host's memory, where estimators work. Move it to the CPU.", what);
  }
}

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

double load_number(DType dtype, const std::byte* bytes, std::string_view what) {
  switch (dtype) {
    case DType::f64: return load<double>(bytes);
    case DType::f32: return load<float>(bytes);
    case DType::f16: return quant::from_f16(load<uint16_t>(bytes));
    case DType::bf16: return quant::from_bf16(load<uint16_t>(bytes));
    case DType::i32: return load<int32_t>(bytes);
    case DType::i16: return load<int16_t>(bytes);
    case DType::i8: return load<int8_t>(bytes);
    case DType::u8:
    case DType::boolean: return load<uint8_t>(bytes);
    case DType::i64: {
      constexpr int64_t most = int64_t{1} << 53;
      const auto value = load<int64_t>(bytes);
      if (value > most || value < -most) {
        fail(ErrorKind::invalid_data, "{} holds {}, which f64 cannot hold exactly. Use smaller numbers.", what, value);
      }
      return static_cast<double>(value);
    }
    default: fail(ErrorKind::unsupported, "{} must hold real numbers, but its dtype is {}.", what, name(dtype));
  }
}

/// Where the value with this row-major index lies.
const std::byte* address(const Tensor& tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor.rank() - 1; axis >= 0; --axis) {
    offset += index % tensor.shape()[axis] * tensor.strides()[axis];
    index /= tensor.shape()[axis];
  }
  return tensor.host_data() + offset * block_bytes(tensor.dtype());
}

}  // namespace

std::vector<double> to_doubles(const Tensor& tensor, std::string_view what) {
  require_readable(tensor, what);
  const bool contiguous = tensor.is_contiguous();
  if (contiguous && tensor.dtype() == DType::f64) return tensor.read<double>();
  const int64_t width = block_bytes(tensor.dtype());
  std::vector<double> values(tensor.count());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = load_number(tensor.dtype(), contiguous ? tensor.host_data() + i * width : address(tensor, i), what);
  }
  return values;
}

std::vector<double> to_column(const Tensor& tensor, std::string_view what) {
  std::vector<double> values = to_doubles(tensor, what);
  if (tensor.rank() != 1 && (tensor.rank() != 2 || tensor.size(1) != 1)) {
    fail(ErrorKind::invalid_argument, "{} must have one value for each row, but is {}.", what, to_string(tensor));
  }
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    fail(ErrorKind::invalid_data, "{} is {} in row {}, and must be finite. Leave that row out.", what, *bad,
         bad - values.begin());
  }
  return values;
}

std::vector<double> distinct(std::span<const double> values) {
  constexpr size_t few = 256;  // up to here, looking each value up beats sorting them all
  std::vector<double> found;
  size_t next = 0;
  for (; next < values.size() && found.size() < few; ++next) {
    const auto place = std::ranges::lower_bound(found, values[next]);
    if (place == found.end() || *place != values[next]) found.insert(place, values[next]);
  }
  found.insert(found.end(), values.begin() + static_cast<ptrdiff_t>(next), values.end());
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

Tensor take_rows(const Tensor& tensor, std::span<const int64_t> rows) {
  require_readable(tensor, "take_rows: the tensor");
  const int64_t available = tensor.size(0);
  Shape shape = tensor.shape();
  shape[0] = std::ssize(rows);
  const bool in_place = tensor.is_contiguous() && !is_quantized(tensor.dtype());
  const Tensor source = in_place ? tensor : host_tensor(to_doubles(tensor), tensor.shape());
  Tensor result = Tensor::on_host({shape, source.dtype()});
  const int64_t width = source.bytes() / std::max<int64_t>(available, 1);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i] < 0 || rows[i] >= available) {
      fail(ErrorKind::invalid_argument, "take_rows: {} has no row {}.", to_string(tensor), rows[i]);
    }
    std::copy_n(source.host_data() + rows[i] * width, width, result.host_data() + i * width);
  }
  return result;
}

Matrix::Matrix(const Tensor& tensor, std::string_view what) {
  require_readable(tensor, what);
  if (tensor.rank() != 2) {
    fail(ErrorKind::invalid_argument, "{} must be [rows, columns], but is {}.", what, to_string(tensor));
  }
  const DType dtype = tensor.dtype();
  const bool shared = (dtype == DType::f32 || dtype == DType::f64) && tensor.is_contiguous() &&
                      reinterpret_cast<uintptr_t>(tensor.host_data()) % block_bytes(dtype) == 0;
  tensor_ = shared ? tensor.detach() : host_tensor(to_doubles(tensor, what), tensor.shape());
  rows_ = tensor.size(0);
  columns_ = tensor.size(1);
}

Matrix Matrix::as(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  const Tensor copy = Tensor::on_host({tensor_.shape(), dtype});
  if (dtype == DType::f32) {
    std::copy_n(data<double>(), copy.count(), elements<float>(copy));
  } else if (dtype == DType::f64) {
    std::copy_n(data<float>(), copy.count(), elements<double>(copy));
  } else {
    fail(ErrorKind::invalid_argument, "A matrix is f32 or f64, not {}.", name(dtype));
  }
  return Matrix(copy);
}

const double* Matrix::read_rows(int64_t begin, int64_t end, std::vector<double>& buffer) const {
  if (dtype() == DType::f64) return data<double>() + begin * columns_;
  buffer.resize((end - begin) * columns_);
  routines().widen(data<float>() + begin * columns_, std::ssize(buffer), buffer.data());
  return buffer.data();
}

std::vector<double> Matrix::column(int64_t index) const {
  std::vector<double> values(rows_);
  for (int64_t row = 0; row < rows_; ++row) values[row] = at(row, index);
  return values;
}

}  // namespace treadle::ml
