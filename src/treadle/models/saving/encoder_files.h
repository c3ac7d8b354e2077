// An encoder's settings, as GGUF's metadata and as the files of sentence-transformers.
#pragma once

#include "treadle/models/encoder_settings.h"
#include "treadle/models/saving/folder_writer.h"

namespace treadle {

/// Refuses a pooling that GGUF has no number for.
void state_encoder(const EncoderSettings& settings, const ModelConfig& config, GgufMetadata& metadata);
void state_encoder(const EncoderSettings& settings, const ModelConfig& config, FolderWriter& writer);

/// The file that modules.json names for the pooling, from a model that is not in GGUF.
void copy_pooling(const StoredModel& stored, FolderWriter& writer);

}  // namespace treadle
