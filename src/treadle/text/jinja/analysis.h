#pragma once

#include "treadle/text/jinja/syntax.h"

namespace treadle::jinja {

/// Settles what jinja2 settles when it compiles a template: which names each scope hides, and whether a macro takes
/// `caller`, `varargs` and `kwargs`. Refuses a `break` outside a loop, and an unknown filter or test outside an `if`.
void analyze(Block& body, std::string_view name);

}  // namespace treadle::jinja
