// Reads the objects with which tokenizer.json describes a stage of the pipeline.
#pragma once

#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::tokenization {

/// The steps of a stage in order, with each "Sequence" opened at its member `list_key`. Null has no steps.
std::vector<const Json*> steps_of(const Json* stage, std::string_view list_key);

std::string_view read_string(const Json& object, std::string_view key);
std::string_view read_string(const Json& object, std::string_view key, std::string_view absent);
bool read_flag(const Json& object, std::string_view key, bool absent);

/// Throws "The `what` "`name`" is not supported", and lists those that are.
[[noreturn]] void refuse(std::string_view what, std::string_view name, std::string_view supported);

}  // namespace treadle::tokenization
