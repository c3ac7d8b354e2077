// What an .apr file of a model will hold: one of the other two layouts, and the format's own keys for other programs.
#pragma once

#include "treadle/models/saving/folder_plan.h"
#include "treadle/models/saving/gguf_plan.h"
#include "treadle/quant/mix.h"

namespace treadle {

struct AprPlan {
  Json metadata;
  SourceTensors tensors;
};

bool apr_holds(DType dtype);
/// What stands in .apr for the format that a mix chooses.
DType apr_format_for(const quant::FormatChoice& choice);

/// A tensor in a format that .apr does not hold is an error.
AprPlan plan_apr(const OpenedModel& model, GgufPlan plan, const Reporter& reporter);
AprPlan plan_apr(const OpenedModel& model, FolderPlan plan, const Reporter& reporter);

}  // namespace treadle
