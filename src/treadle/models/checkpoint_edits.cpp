#include "treadle/models/checkpoint_edits.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/packed/packed_matrix.h"

namespace treadle {
namespace {

/// Takes out the tensors whose names hold `part`.
std::vector<std::pair<std::string, StoredTensor>> extract(Checkpoint& checkpoint, std::string_view part) {
  const auto matches = [part](const auto& named) { return named.first.find(part) != std::string::npos; };
  std::vector<std::pair<std::string, StoredTensor>> found;
  for (const auto& named : checkpoint.tensors) {
    if (matches(named)) found.emplace_back(named);
  }
  std::erase_if(checkpoint.tensors, matches);
  return found;
}

std::string replaced(std::string name, std::string_view part, std::string_view replacement) {
  return name.replace(name.find(part), part.size(), replacement);
}

StoredTensor half_of(StoredTensor stored, int64_t half) {
  TensorEntry& entry = stored.entry;
  if (entry.shape.size() != 2 || entry.shape[0] % 2 != 0) {
    fail(ErrorKind::invalid_data, "{}: tensor {} is {}, but must hold two matrices of one shape, one above the other.",
         entry.file.string(), entry.name, to_string(entry.shape));
  }
  entry.name += half == 0 ? " (its upper half)" : " (its lower half)";
  const int64_t rows = entry.shape[0] / 2;
  if (stored.packed) return packed_rows(stored, {{half * rows, (half + 1) * rows}});
  entry.shape[0] = rows;
  entry.data = entry.tensor().slice(0, half * rows, (half + 1) * rows);
  entry.bytes /= 2;
  return stored;
}

}  // namespace

void put_tensor(Checkpoint& checkpoint, const std::string& name, StoredTensor stored) {
  checkpoint.add(name, stored.entry);
  checkpoint.tensors.at(name) = std::move(stored);
}

bool has_tensor_ending(const Checkpoint& checkpoint, std::string_view ending) {
  return std::ranges::any_of(checkpoint.tensors, [ending](const auto& named) { return named.first.ends_with(ending); });
}

void rename_tensors(Checkpoint& checkpoint, std::string_view part, std::string_view replacement) {
  for (auto& [old, stored] : extract(checkpoint, part)) {
    put_tensor(checkpoint, replaced(old, part, replacement), std::move(stored));
  }
}

void split_tensors(Checkpoint& checkpoint, std::string_view part, std::string_view upper, std::string_view lower) {
  for (const auto& [name, stored] : extract(checkpoint, part)) {
    put_tensor(checkpoint, replaced(name, part, upper), half_of(stored, 0));
    put_tensor(checkpoint, replaced(name, part, lower), half_of(stored, 1));
  }
}

void restore_shape(StoredTensor& stored, const Shape& shape) {
  TensorEntry& entry = stored.entry;
  if (entry.data.defined()) entry.data = entry.data.reshape(shape);
  entry.shape = shape;
}

}  // namespace treadle
