#include "treadle/io/tensor_file.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/file_names.h"

namespace treadle {

const Tensor& TensorEntry::tensor() const {
  if (!data.defined()) {
    fail(ErrorKind::unsupported,
         "{}: tensor {} is stored as {}, which Treadle does not read. Use a file of the model in another format, such "
         "as q4_k_m, q8_0 or bf16.",
         file.string(), io::printable(name), io::printable(format));
  }
  return data;
}

TensorFile::TensorFile(std::filesystem::path path) : path_(std::move(path)) {}

const TensorEntry* TensorFile::find(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &tensors_[place->second];
}

void TensorFile::add(TensorEntry entry) {
  if (const TensorEntry* earlier = find(entry.name)) {
    fail(ErrorKind::invalid_data, "{}: tensor {} appears twice{}. The file is damaged.", entry.file.string(),
         io::printable(entry.name), earlier->file == entry.file ? "" : ", here and in " + earlier->file.string());
  }
  places_.emplace(entry.name, tensors_.size());
  tensors_.push_back(std::move(entry));
}

}  // namespace treadle
