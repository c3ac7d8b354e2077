// What the readers of the schemes share: the tensors of one quantized module.
#pragma once

#include <functional>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>

#include "treadle/models/packed/packed_matrix.h"

namespace treadle {

/// Tensors whose names begin alike. Those that a reader takes become one weight.
class PackedModule {
 public:
  /// `taken` collects the names of the tensors.
  PackedModule(const TensorFile& file, std::string stem, std::set<std::string>& taken)
      : file_(file), stem_(std::move(stem)), taken_(taken) {}

  const std::string& stem() const { return stem_; }

  /// Null where there is no such tensor.
  const TensorEntry* take_if_there(std::string_view ending);
  const TensorEntry& take(std::string_view ending);

  /// The weight that the tensors taken so far stand for. `scheme` is its format in lists and errors.
  StoredTensor weight(std::string name, std::string scheme, Shape shape, PackedMatrix matrix) const;

 private:
  const TensorFile& file_;
  std::string stem_;
  std::set<std::string>& taken_;
  std::filesystem::path shard_;
  int64_t bytes_ = 0;
};

/// How one scheme finds and reads its modules.
struct PackingScheme {
  /// The length of the stem where a tensor is the one that marks a module, and otherwise 0.
  std::function<size_t(const TensorEntry&)> stem_of;
  std::function<StoredTensor(PackedModule&)> read;
};

/// Each takes the `quantization_config`, and refuses the variants that it does not read.
PackingScheme awq_scheme(const ModelConfig& settings);
PackingScheme gptq_scheme(const ModelConfig& settings);
PackingScheme bitsandbytes_scheme(const ModelConfig& settings);
PackingScheme fp8_scheme(const ModelConfig& settings);
PackingScheme compressed_tensors_scheme(const ModelConfig& settings);
/// The part of that one for the format `pack-quantized`, from the `config_groups`.
PackingScheme compressed_integers_scheme(const ModelConfig& groups);

/// Refuses a text field unless it is absent or, in any letter case, one of `known`. Returns it in lower case.
std::string one_of(const ModelConfig& settings, std::string_view key, std::initializer_list<std::string_view> known);

/// Throws "FILE: tensor NAME is DTYPE SHAPE, but FORM." unless it `holds`.
void require_form(bool holds, const TensorEntry& entry, std::string_view form);

/// The values of a float tensor, which must all be finite.
std::vector<float> finite_values(const TensorEntry& entry);

}  // namespace treadle
