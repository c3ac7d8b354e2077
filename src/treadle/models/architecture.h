// The registry of model families.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "treadle/models/checkpoint.h"
#include "treadle/models/published.h"
#include "treadle/nn/model.h"
#include "treadle/nn/weights.h"

namespace treadle {

struct GgufExport;

struct Rename {
  std::string gguf;
  std::string hugging_face;
};

/// How GGUF files spell a family. Its renames add to and replace the common ones, which are Llama's.
struct GgufForm {
  std::string name;                        // general.architecture; empty where GGUF has no name for the family
  std::vector<Rename> keys;                // {"block_count", "n_layer"}; `name` and a dot precede the key
  std::vector<Rename> tensors;             // {"blk.*.attn_norm", "h.*.ln_1"}; ".weight" or ".bias" may follow
  std::function<void(Checkpoint&)> adapt;  // whatever renaming cannot do
};

struct Architecture {
  std::string name;       // model_type
  Json::Object defaults;  // for the fields that a configuration does not mention
  /// Loading calls it twice: to check and measure the weights, and then to load them.
  std::function<std::unique_ptr<Model>(const ModelConfig&, const Weights&)> build;
  std::function<void(Checkpoint&)> adapt_safetensors;
  GgufForm gguf;
  bool learned_positions = false;  // a table of them, which no context can pass
  std::string quantization;        // the `quant_method` whose tensors `adapt_safetensors` reads, if any
  bool encoder = false;            // its models do not generate
  PublishedForm published;
  std::string model_class;            // in transformers; without it, no GGUF file becomes a folder
  GgufExport (*to_gguf)() = nullptr;  // without it, no folder becomes a GGUF file
  /// Makes the fields that were read from GGUF those of transformers' config.json. Unset, it does so as for Llama.
  void (*to_folder)(const ModelConfig&, Json& fields) = nullptr;
};

/// Adds a family for `load_model`. Its names must be new.
void register_architecture(Architecture architecture);

/// By the field `model_type`, and by the key `general.architecture`. An unknown one is refused by name.
const Architecture& find_architecture(const ModelConfig& config);
const Architecture& find_gguf_architecture(const ModelConfig& metadata);

/// The model that a configuration describes, with weights from any source.
std::unique_ptr<Model> build_model(ModelConfig config, WeightSource& source);

}  // namespace treadle
