// What a model will hold in Hugging Face's layout. No matrix is read until it is written.
#pragma once

#include <optional>

#include "treadle/models/opened_model.h"
#include "treadle/models/saving/folder_writer.h"
#include "treadle/models/saving/merging.h"
#include "treadle/models/saving/source_tensor.h"
#include "treadle/models/stored_model.h"

namespace treadle {

struct FolderPlan {
  FolderWriter writer;
  SourceTensors tensors;  // with transformers' names, shapes and order of values
};

struct FolderChoices {
  std::optional<DType> format;  // of the matrices: a float
  bool only_floats = false;     // the container is .apr, which has no bytes to pack other formats in
};

/// The arguments must outlive the plan. Where nothing changes, it is a copy of the stored tensors and files.
FolderPlan plan_folder(const StoredModel& stored, const OpenedModel& model, const CheckpointWeights& weights,
                       const Terms& terms, ThreadPool& pool, const FolderChoices& choices);

}  // namespace treadle
