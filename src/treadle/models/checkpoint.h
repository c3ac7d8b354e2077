// A model's files, whatever their format, seen as a Hugging Face checkpoint.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "treadle/io/tensor_file.h"
#include "treadle/models/config.h"

namespace treadle {

class GgufFile;
struct PackedMatrix;

struct StoredTensor {
  TensorEntry entry;
  bool transposed = false;  // a matrix that is stored as [in, out]
  /// Undoes what a converter did to the values. It returns a host copy of the same shape.
  std::function<Tensor(const Tensor&)> restore;
  /// Set where a quantized checkpoint spreads it over several tensors; see packed/packed_matrix.h.
  std::shared_ptr<const PackedMatrix> packed;
  bool is_spare = false;  // leaving it unused changes nothing
};

struct Checkpoint {
  std::string source;  // the file of the tensors
  ModelConfig config;  // with its family's defaults
  /// By name, without a prefix such as "model." or "transformer.".
  std::map<std::string, StoredTensor, std::less<>> tensors;
  bool multimodal = false;  // the text model is only a part of it

  /// A repeated name is an error.
  void add(const std::string& name, const TensorEntry& entry);
};

/// transformers puts a model inside a class for each task, and a text model inside a multimodal one.
std::string without_prefixes(std::string_view name);

/// The text model's part of a config.json, with the `model_type` that names its architecture.
ModelConfig read_model_config(const std::filesystem::path& file);

/// `weights` is what SafetensorsFile takes. Neither function reads a weight, and both refuse an unknown architecture.
Checkpoint hugging_face_checkpoint(const std::filesystem::path& config_file, const std::filesystem::path& weights);
Checkpoint gguf_checkpoint(const GgufFile& file);

}  // namespace treadle
