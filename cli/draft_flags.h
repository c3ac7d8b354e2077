#pragma once

#include <optional>
#include <string>

#include "flags.h"
#include "model_flags.h"
#include "treadle/engine/options.h"

namespace treadle::cli {

struct DraftFlags {
  std::string source = "lookup";  // "none", "lookup" or a model
  std::optional<int64_t> tokens;

  void declare(Flags& flags);
  /// A draft model is loaded as `target` was, and on its device.
  DraftOptions options(const ModelFlags& loading, const LoadedModel& target) const;
};

}  // namespace treadle::cli
