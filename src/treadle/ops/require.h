// For an op's `infer`: a check that ops/checks.h does not have, with a message that needs no formatting library.
//
//   require(node, heads % groups == 0, "query is ", query, ", whose heads are no multiple of ", groups, ".");
#pragma once

#include <sstream>

#include "treadle/base/error.h"
#include "treadle/core/op.h"

namespace treadle {

/// Unless the condition holds, throws an `invalid_argument` of the op's name and then the parts. Each is a tensor, a
/// shape or anything that a stream prints.
template <class... Parts>
void require(const Node& node, bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  const auto add = [&](const auto& part) {
    if constexpr (requires { message << part; }) {
      message << part;
    } else {
      message << treadle::to_string(part);
    }
  };
  message << node.op->name << ": ";
  (add(parts), ...);
  throw Error(ErrorKind::invalid_argument, message.str());
}

}  // namespace treadle
