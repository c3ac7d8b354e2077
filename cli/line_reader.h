#pragma once

#include <memory>
#include <optional>
#include <string>

namespace treadle::cli {

struct Line {
  enum class Status { entered, interrupted, end_of_input };

  Status status = Status::entered;
  std::string text;  // without its line ending
};

class LineReader {
 public:
  virtual ~LineReader() = default;

  /// The prompt is shown only on a terminal.
  virtual Line read(const std::string& prompt) = 0;
};

/// Reads standard input: with editing and history where it can, and plainly otherwise.
std::unique_ptr<LineReader> make_line_reader();

/// One chat message: a line, lines joined by a final backslash, or the lines between two """. On a terminal, Ctrl-C
/// drops what was typed and starts again. Nothing at the end of the input.
std::optional<std::string> read_message(LineReader& reader);

/// Null in a build without libedit.
std::unique_ptr<LineReader> make_line_editor();

}  // namespace treadle::cli
