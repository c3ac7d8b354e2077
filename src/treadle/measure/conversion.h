// What a user chooses for a conversion, and is told of it.
#pragma once

#include "treadle/base/json.h"
#include "treadle/measure/merge.h"
#include "treadle/models/convert.h"

namespace treadle {

/// The names of the formats and mixes that can be written.
std::vector<std::string> conversion_formats();
std::optional<quant::Mix> find_conversion_format(const std::string& name);

/// What merging the options' adapter into a decoder has cost. If that cannot be measured, a note says why.
std::optional<MergeDivergence> measure_conversion(const std::string& name, const std::string& output,
                                                  const ConvertOptions& options);

/// As `convert --json` prints it.
Json conversion_json(const ConvertResult& written, const std::optional<MergeDivergence>& divergence);

}  // namespace treadle
