#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "treadle/base/progress.h"
#include "treadle/devices/devices.h"
#include "treadle/nn/model.h"
#include "treadle/quant/mix.h"
#include "treadle/text/text_config.h"

namespace treadle {

struct LoadOptions {
  DeviceOptions device;
  std::shared_ptr<Backend> backend;  // where set, it is used in place of `device`
  int64_t context = 0;               // 0 takes the largest that the model allows and that fits in memory
  /// A format for every matrix, such as DType::q8_0, or a mix, such as quant::find_mix("q4_k_m").
  std::optional<quant::Mix> quantize;
  /// Unset, it is f16 on a GPU or where any matrix is quantized. Otherwise f16 keys would be the largest error: f32.
  std::optional<DType> kv_type;
  Reporter reporter;
  /// Where set, it takes the weights that do not fit, and at least `least_overflow` bytes of them. Attention and the
  /// cache never move. The device `auto` sets the CPU here when it takes a GPU.
  std::shared_ptr<Backend> overflow;
  uint64_t least_overflow = 0;
  /// LoRA adapters, each a folder in PEFT's layout. A request uses the first unless it names another.
  std::vector<std::string> adapters;
};

/// `name` is a .gguf file, a Hugging Face folder or a .safetensors file in one, or a hub name.
LoadedModel load_model(const std::string& name, const LoadOptions& options = {});

/// Whether the model embeds or scores texts, and generates none. It loads no weights.
bool is_encoder(const std::string& name, const Reporter& reporter = {});

/// The tokenizer, template and stop tokens alone. It reads and downloads no weights that it can avoid.
TextConfig load_text_config(const std::string& name, const Reporter& reporter = {});

struct ModelSummary {
  struct Entry {
    std::string name;  // as in the file
    Shape shape;
    std::string dtype;
  };

  std::string architecture;
  int64_t parameters = 0;
  int64_t bytes = 0;
  std::vector<Entry> tensors;
};

/// Also for an architecture or a format that Treadle cannot run.
ModelSummary inspect_model(const std::string& name, const Reporter& reporter = {});

}  // namespace treadle
