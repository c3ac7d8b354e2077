#pragma once

#include <stdexcept>
#include <string>

namespace treadle {

enum class ErrorKind {
  invalid_argument,  // the caller asked for something that makes no sense
  invalid_data,      // a file or text is malformed
  unsupported,       // well formed, but not something that Treadle implements
  not_found,
  limit,  // memory, context or a parser's bound is exceeded
  io,
  network,
  numeric,  // a result is not finite
};

/// The one exception that the library throws. The message says what was wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace treadle
