// A LoRA adapter as llama.cpp stores it: one GGUF file, whose names and order of rows are those of the model's.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "treadle/models/opened_model.h"
#include "treadle/models/saving/gguf_plan.h"

namespace treadle {

/// Folders in PEFT's layout and GGUF files, whose names must differ.
std::vector<Adapter> read_adapters(const OpenedModel& model, const std::vector<std::string>& paths,
                                   const Reporter& reporter);

Adapter read_gguf_adapter(const OpenedModel& model, const std::filesystem::path& path);

/// Its matrices are f32. Notes the layers that llama.cpp does not adapt.
GgufPlan plan_gguf_adapter(const OpenedModel& model, const Terms& terms, const Reporter& reporter);

}  // namespace treadle
