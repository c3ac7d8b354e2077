#pragma once

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// Python's `pattern % values`.
Text format_percent(const Value& pattern, const Value& values);
/// Python's `pattern.format(...)`.
Text format_braces(const Value& pattern, const Arguments& arguments);

/// Fills a text to `width` code points. `align` is '<', '>' or '^', which puts the odd one on the right.
Text pad(const Text& text, int64_t width, char align, const Text& fill);

}  // namespace treadle::jinja
