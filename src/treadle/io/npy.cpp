// magic | version 1.0 | header length (2 bytes) | a Python dictionary, padded so that the values start at a multiple of
// 64
#include "treadle/io/npy.h"

#include "treadle/base/format.h"

namespace treadle {

NpyWriter::NpyWriter(const std::filesystem::path& path, const Shape& shape)
    : path_(path), total_(element_count(shape)), file_(path) {
  if (shape.size() > 32) fail(ErrorKind::limit, "{}: a NumPy array has at most 32 dimensions.", path_.string());
  const std::string list = to_string(shape);
  const std::string sizes = list.substr(1, list.size() - 2) + (shape.size() == 1 ? "," : "");
  std::string header = formatted("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}), }}", sizes);
  constexpr size_t prefix_bytes = 10;
  header.append(63 - (prefix_bytes + header.size()) % 64, ' ').push_back('\n');
  const std::string prefix = {
      '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  file_.write(prefix + header);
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
