// What becomes of an encoder's output, as sentence-transformers' files or GGUF's metadata say.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "treadle/models/stored_model.h"

namespace treadle {

enum class Pooling { first, max, mean, mean_sqrt_length, weighted_mean, last };

struct EncoderSettings {
  int64_t hidden = 0;
  int64_t context = 0;  // the length that the model is meant for; 0 is all that its positions allow
  std::vector<Pooling> pooling = {Pooling::mean};  // an embedding is their results, end to end
  std::string pooling_file;                        // the side file that says so, if any
  bool normalizes = false;
  bool lowercases = false;
  std::string prompt;  // goes before every text to embed
  std::vector<std::string> labels;
  bool sigmoid_scores = true;
};

EncoderSettings read_encoder_settings(const StoredModel& stored, const Reporter& reporter);

/// From the states of one text, [tokens, hidden].
std::vector<float> pooled(std::span<const float> states, const EncoderSettings& settings);

}  // namespace treadle
