// A model that is loaded to be trained, and saved afterwards.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "treadle/models/load.h"
#include "treadle/nn/weights.h"

namespace treadle {

/// A tensor that training changes in place: plain f32, and a leaf of the gradient tape.
struct ModelParameter {
  /// Unique, and the same at every load: "layers.0.mlp.up_proj.weight", "layers.0.mlp.up_proj.lora_A.weight". One
  /// part of a fused tensor ends in its rows: "h.0.attn.c_attn.weight[768:1536]".
  std::string name;
  Tensor tensor;
  std::string whole;             // the name without the rows
  std::optional<RowRange> rows;  // of that tensor, which is [out, in] however a file stores it
};

struct TrainableOptions {
  /// One entry in its `adapters` goes on training that adapter, on a frozen model.
  LoadOptions load;
  /// Freezes the model, in the format that it has, and gives each linear layer of its blocks a new LoRA of this rank,
  /// with twice the rank as alpha. With 0 and no adapter, every weight trains.
  int64_t lora_rank = 0;
  uint64_t seed = 0;  // of a new LoRA, or of random weights
  /// For random weights: a Hugging Face model whose tokenizer and template to take. Empty looks beside the file.
  std::string tokenizer;
};

class TrainableModel {
 public:
  /// `name` is what `load_model` takes, or a model's configuration as a .json file, which gives random weights.
  TrainableModel(const std::string& name, const TrainableOptions& options);

  const LoadedModel& loaded() const { return loaded_; }
  /// In the order of loading. Tied layers have one between them.
  const std::vector<ModelParameter>& parameters() const { return parameters_; }
  bool is_adapter() const;

  /// Throws what `save` would because of what the folder holds.
  void check_output(const std::filesystem::path& folder) const;
  /// Writes an adapter in PEFT's layout, or else a Hugging Face model in f32, into a folder that it makes if it must.
  /// No file changes before all are written, and other files stay.
  void save(const std::filesystem::path& folder) const;

 private:
  struct Origin;

  LoadedModel loaded_;
  std::vector<ModelParameter> parameters_;
  std::shared_ptr<const Origin> origin_;
};

}  // namespace treadle
