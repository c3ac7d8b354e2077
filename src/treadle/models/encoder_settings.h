// What becomes of an encoder's output, as sentence-transformers' files or GGUF's metadata say.
#pragma once

#include <string>

#include "treadle/models/stored_model.h"

namespace treadle {

struct EncoderSettings : EncoderConfig {
  int64_t context = 0;       // the length that the model is meant for; 0 is all that its positions allow
  std::string pooling_file;  // the side file that names the pooling, if any
};

EncoderSettings read_encoder_settings(const StoredModel& stored, const Reporter& reporter);

}  // namespace treadle
