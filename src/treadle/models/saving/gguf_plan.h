// What a GGUF file will hold, from either kind of source. No weight is read until it is written.
#pragma once

#include <filesystem>

#include "treadle/io/gguf_writer.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/saving/merging.h"
#include "treadle/models/saving/source_tensor.h"

namespace treadle {

struct GgufPlan {
  GgufMetadata metadata;
  SourceTensors tensors;  // with GGUF's names, shapes and order of values
};

/// A weight that a term changes becomes f16. The arguments must outlive the plan.
GgufPlan plan_from_gguf(const std::filesystem::path& path, const Checkpoint& checkpoint, const Terms& terms,
                        ThreadPool& pool);
/// The same, without the tokenizer. Refuses a family that Treadle does not write.
GgufPlan plan_from_folder(const Checkpoint& checkpoint, const CheckpointWeights& weights, const Terms& terms,
                          ThreadPool& pool, const Reporter& reporter);

/// Adds a folder's tokenizer, chat templates, stop tokens and sampling defaults.
void add_text(GgufMetadata& metadata, const OpenedModel& model, const std::filesystem::path& folder,
              const Reporter& reporter);

}  // namespace treadle
