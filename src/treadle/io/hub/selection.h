// Which files of a repository a name stands for.
#pragma once

#include <string>
#include <vector>

#include "treadle/io/hub/name.h"

namespace treadle::hub {

/// A model in one GGUF file, or in the parts of a split one.
struct GgufModel {
  std::string stem;  // the path in lower case, without a part's number or the extension
  std::vector<std::string> parts;
  std::string tag;  // a short one that picks this model alone
};

/// Vision projectors and calibration data are GGUF files too, and are left out.
std::vector<GgufModel> gguf_models(const std::vector<std::string>& paths);

struct Selection {
  std::vector<std::string> text;     // configuration, tokenizer and template
  std::vector<std::string> weights;  // the parts of a GGUF model, or a safetensors file or index
  bool is_gguf = false;
  std::string tag;      // of the GGUF model
  std::string problem;  // why the weights are absent or not whole, as a message
};

Selection select_files(const Name& name, const std::vector<std::string>& paths);

}  // namespace treadle::hub
