// Where the linear layers of a model lie in its GGUF file, which is what a GGUF adapter describes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "treadle/models/opened_model.h"

namespace treadle {

struct GgufPlace {
  /// A term of the layer in GGUF's order of rows and columns, and the reverse.
  LowRank to_gguf(const LowRank& term) const;
  LowRank from_gguf(const LowRank& term) const;

  std::string name;  // of the weight
  /// The model's index for each of GGUF's. Empty where the orders are the same.
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

/// For a matrix of a checkpoint in GGUF's layout.
GgufPlace stored_place(const StoredTensor& stored);

struct GgufPlaces {
  /// Of every layer that takes adapters. A model in Hugging Face's layout has those that Treadle would write.
  explicit GgufPlaces(const OpenedModel& model);

  std::string architecture;
  std::map<std::string, GgufPlace> of;  // by the name that the model asks for
};

}  // namespace treadle
