#pragma once

#include "treadle/text/jinja/syntax.h"

namespace treadle::jinja {

/// Reads a whole template from valid UTF-8. Errors begin with `name` and the line.
Block parse(std::string_view source, std::string_view name);

}  // namespace treadle::jinja
