#pragma once

#include "treadle/base/json.h"
#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// What a chat template sees: the caller's variables over the checkpoint's defaults.
/// This is the one place that decides which text is literal.
Dict template_variables(const Json& defaults, const Json& variables);

}  // namespace treadle::jinja
