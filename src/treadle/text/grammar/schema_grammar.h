#pragma once

#include <string>

#include "treadle/base/json.h"
#include "treadle/text/grammar/spelling.h"

namespace treadle::grammar {

struct ValueOptions {
  std::string name;  // of the schema, for errors
  Syntax syntax;
  bool must_be_object = false;
};

/// Adds a path for a value that satisfies the JSON Schema, and returns the state in which it ends.
StateId add_value(Grammar& grammar, Spelling& spelling, StateId from, const Json& schema, const ValueOptions& options);

}  // namespace treadle::grammar
