#include "treadle/models/packed/packed_module.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/quant/codec.h"

namespace treadle {

const TensorEntry* PackedModule::take_if_there(std::string_view ending) {
  const TensorEntry* entry = file_.find(stem_ + std::string(ending));
  if (entry == nullptr) return nullptr;
  taken_.insert(entry->name);
  bytes_ += entry->bytes;
  if (shard_.empty()) shard_ = entry->file;
  return entry;
}

const TensorEntry& PackedModule::take(std::string_view ending) {
  const TensorEntry* entry = take_if_there(ending);
  if (entry == nullptr) {
    fail(ErrorKind::invalid_data, "{} has no tensor {}{}, which its quantization_config calls for. It is incomplete.",
         file_.path().string(), stem_, ending);
  }
  return *entry;
}

StoredTensor PackedModule::weight(std::string name, std::string scheme, Shape shape, PackedMatrix matrix) const {
  return stored_matrix({.name = std::move(name),
                        .shape = std::move(shape),
                        .format = std::move(scheme),
                        .bytes = bytes_,
                        .file = shard_},
                       std::move(matrix));
}

std::string one_of(const ModelConfig& settings, std::string_view key, std::initializer_list<std::string_view> known) {
  if (!settings.has(key)) return "";
  std::string value = lower_case(settings.text(key));
  if (std::ranges::find(known, value) != known.end()) return value;
  settings.refuse(key, formatted("It reads {}.", io::printable_list({known.begin(), known.end()})));
}

void require_form(bool holds, const TensorEntry& entry, std::string_view form) {
  if (holds) return;
  fail(ErrorKind::invalid_data, "{}: tensor {} is {} {}, but {}.", entry.file.string(), entry.name, entry.format,
       to_string(entry.shape), form);
}

std::vector<float> finite_values(const TensorEntry& entry) {
  const Tensor& tensor = entry.tensor();
  std::vector<float> values(tensor.count());
  quant::decode(tensor.dtype(), tensor.host_data(), values);
  release_pages(tensor);
  const auto found = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (found != values.end()) {
    fail(ErrorKind::numeric, "{} holds {} at index {}, but a scale must be finite. The checkpoint is damaged.",
         entry.name, *found, with_commas(found - values.begin()));
  }
  return values;
}

}  // namespace treadle
