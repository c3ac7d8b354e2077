// What a GGUF file will hold, from either kind of source. No weight is read until it is written.
#pragma once

#include "treadle/io/gguf_writer.h"
#include "treadle/models/architecture.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/saving/gguf_export.h"
#include "treadle/models/saving/merging.h"
#include "treadle/models/saving/source_tensor.h"
#include "treadle/models/stored_model.h"

namespace treadle {

struct GgufPlan {
  GgufMetadata metadata;
  SourceTensors tensors;  // with GGUF's names, shapes and order of values
};

/// How a checkpoint in Hugging Face's layout, which must outlive this, is written to GGUF. Refuses one that cannot be.
struct GgufLayout {
  explicit GgufLayout(const Checkpoint& source);

  /// From the names that the model asks for to GGUF's names, shapes and order of values.
  void arrange(SourceTensors& tensors) const;

  const Checkpoint& checkpoint;
  GgufExport way;
  Json fields;
  const GgufForm& form;
};

/// A weight that a term changes becomes f16. The arguments must outlive the plan.
GgufPlan plan_from_gguf(const StoredModel& stored, const Checkpoint& checkpoint, const Terms& terms, ThreadPool& pool);
/// The same, without the tokenizer.
GgufPlan plan_from_folder(const Checkpoint& checkpoint, const CheckpointWeights& weights, const Terms& terms,
                          ThreadPool& pool, const Reporter& reporter);

/// Adds a folder's tokenizer, chat templates, stop tokens and sampling defaults.
void add_text(GgufMetadata& metadata, const OpenedModel& model, const SideFiles& files, const Reporter& reporter);

}  // namespace treadle
