#include "treadle/models/expert_tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>
#include <vector>

#include "treadle/base/format.h"
#include "treadle/models/checkpoint_edits.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/packed/packed_matrix.h"

namespace treadle {
namespace {

constexpr std::string_view marker = ".experts.";

/// One stack's tensors, by expert.
using Members = std::map<int64_t, StoredTensor>;

/// "gate_proj.weight" for "w1.weight", and for "gate_proj".
std::string usual_name(std::string_view part) {
  const size_t dot = std::min(part.find('.'), part.size());
  std::string_view layer = part.substr(0, dot);
  for (const auto& [old, usual] : {std::pair{"w1", "gate_proj"}, {"w3", "up_proj"}, {"w2", "down_proj"}}) {
    if (layer == old) layer = usual;
  }
  return formatted("{}{}", layer, dot < part.size() ? part.substr(dot) : ".weight");
}

void label_as_stack(StoredTensor& stored, int64_t experts) {
  stored.entry.name += formatted(" (as a stack of {} experts)", experts);
}

StoredTensor joined_packed(const Members& members) {
  const StoredTensor& first = members.begin()->second;
  std::vector<PackedRows> parts;
  for (const auto& [expert, member] : members) {
    if (member.packed->dtype != first.packed->dtype) {
      fail(ErrorKind::unsupported, "{}: only one of {} and {} is symmetric. A layer's experts must be alike.",
           member.entry.file.string(), member.entry.name, first.entry.name);
    }
    parts.push_back({member.packed, {0, member.packed->rows}});
  }
  TensorEntry label = first.entry;
  label.shape[0] *= std::ssize(parts);
  label.bytes *= std::ssize(parts);
  StoredTensor stored = stored_matrix(std::move(label), stack_rows(parts));
  label_as_stack(stored, std::ssize(parts));
  return stored;
}

StoredTensor joined(const Members& members) {
  const TensorEntry& first = members.begin()->second.entry;
  std::vector<Tensor> parts;
  for (const auto& [expert, member] : members) {
    const TensorEntry& entry = member.entry;
    if (expert != std::ssize(parts)) {
      fail(ErrorKind::invalid_data,
           "{} has the tensor {}, but none like it for expert {}. The checkpoint is incomplete.", entry.file.string(),
           entry.name, parts.size());
    }
    if (entry.shape != first.shape || entry.format != first.format) {
      fail(ErrorKind::invalid_data, "{}: tensor {} is {} {}, but {} is {} {}. A layer's experts must be alike.",
           entry.file.string(), entry.name, entry.format, to_string(entry.shape), first.name, first.format,
           to_string(first.shape));
    }
    parts.push_back(entry.tensor());
  }
  if (members.begin()->second.packed) return joined_packed(members);
  Shape shape = first.shape;
  shape[0] = element_count({std::ssize(parts), shape[0]});
  StoredTensor stored = assembled_tensor(first, {shape, parts[0].dtype()}, [parts](std::byte* target) {
    for (const Tensor& part : parts) {
      std::memcpy(target, part.host_data(), part.bytes());
      target += part.bytes();
      release_pages(part);
    }
  });
  label_as_stack(stored, std::ssize(parts));
  return stored;
}

StoredTensor flattened(StoredTensor stored) {
  Shape& shape = stored.entry.shape;
  label_as_stack(stored, shape[0]);
  if (stored.packed) return packed_rows(stored, {{0, stored.packed->rows}});
  shape[1] = element_count({shape[0], shape[1]});
  shape.erase(shape.begin());
  if (stored.entry.data.defined()) stored.entry.data = stored.entry.data.reshape(shape);
  return stored;
}

/// The upper or the lower half of each expert's rows.
StoredTensor half_of(const StoredTensor& source, int half) {
  const TensorEntry& entry = source.entry;
  if (source.packed) {
    const int64_t out = entry.shape[1] / 2;
    std::vector<RowRange> runs;
    for (int64_t first = half * out; first < source.packed->rows; first += 2 * out)
      runs.push_back({first, first + out});
    return packed_rows(source, runs);
  }
  const Tensor& whole = entry.tensor();
  const TensorSpec spec = {{element_count({whole.size(0), whole.size(1) / 2}), whole.size(2)}, whole.dtype()};
  StoredTensor stored = assembled_tensor(entry, spec, [whole, half](std::byte* target) {
    const int64_t bytes = byte_size(whole.dtype(), whole.size(1) / 2 * whole.size(2));
    for (int64_t expert = 0; expert < whole.size(0); ++expert) {
      std::memcpy(target + expert * bytes, whole.host_data() + (2 * expert + half) * bytes, bytes);
    }
    release_pages(whole);
  });
  stored.entry.name += formatted(" (as a stack of {} experts' {})", whole.size(0), half == 0 ? "gates" : "ups");
  return stored;
}

class Stacker {
 public:
  explicit Stacker(Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void run() {
    for (auto& [name, stored] : std::exchange(checkpoint_.tensors, {})) take(name, std::move(stored));
    for (const auto& [name, members] : stacks_) {
      StoredTensor stack = joined(members);
      stack.is_spare = std::ranges::all_of(members, [](const auto& member) { return member.second.is_spare; });
      add(name, std::move(stack));
    }
  }

 private:
  void add(const std::string& name, StoredTensor stored) { put_tensor(checkpoint_, name, std::move(stored)); }

  void take(const std::string& name, StoredTensor stored) {
    const size_t found = name.find(marker);
    const Shape shape = stored.entry.shape;
    if (found == std::string::npos || (stored.restore && !stored.packed) || shape.empty())
      return add(name, std::move(stored));
    const std::string prefix = name.substr(0, found + marker.size());
    const std::string_view part = std::string_view(name).substr(prefix.size());
    int64_t expert = 0;
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), expert);
    if (error == std::errc() && *end == '.') {
      stacks_[prefix + usual_name(end + 1)].emplace(expert, std::move(stored));
    } else if (usual_name(part) == "gate_up_proj.weight" && shape.size() == 3 && shape[1] % 2 == 0) {
      add(prefix + "gate_proj.weight", half_of(stored, 0));
      add(prefix + "up_proj.weight", half_of(stored, 1));
    } else if (shape.size() == (part.ends_with(".bias") ? 2 : 3)) {
      add(prefix + usual_name(part), flattened(std::move(stored)));
    } else {
      add(name, std::move(stored));
    }
  }

  Checkpoint& checkpoint_;
  std::map<std::string, Members> stacks_;
};

}  // namespace

void stack_experts(Checkpoint& checkpoint) { Stacker(checkpoint).run(); }

StoredTensor assembled_tensor(const TensorEntry& source, const TensorSpec& spec, std::function<void(std::byte*)> fill) {
  return {.entry = {.name = source.name,
                    .shape = spec.shape,
                    .format = std::string(name(spec.dtype)),
                    .bytes = byte_size(spec.dtype, element_count(spec.shape)),
                    .file = source.file,
                    .data = Tensor::on_host({{0}, spec.dtype})},  // it tells the dtype alone
          .restore = [spec, fill = std::move(fill)](const Tensor&) {
            Tensor tensor = Tensor::on_host(spec);
            fill(tensor.host_data());
            return tensor;
          }};
}

}  // namespace treadle
