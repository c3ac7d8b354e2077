#include "line_reader.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "console.h"
#include "signals.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

class PlainLineReader : public LineReader {
 public:
  Line read(const std::string& prompt) override {
    if (input_is_terminal()) show_prompt(prompt);
    size_t searched = 0;
    while (pending_.find('\n', searched) == std::string::npos && !at_end_) {
      searched = pending_.size();
      if (!read_more()) return {.status = Line::Status::interrupted};
    }
    if (pending_.empty()) return {.status = Line::Status::end_of_input};
    if (pending_.find('\n') == std::string::npos) pending_ += '\n';
    const size_t size = pending_.find('\n') + 1;
    std::string text = clean_text(std::string_view(pending_).substr(0, size), "standard input");
    pending_.erase(0, size);
    text.pop_back();
    return {.text = text};
  }

 private:
  /// False where a signal came first.
  bool read_more() {
    std::array<char, 65536> chunk;
    const ssize_t count = ::read(STDIN_FILENO, chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR) return false;
    if (count < 0) fail(ErrorKind::io, "Cannot read standard input: {}.", std::strerror(errno));
    pending_.append(chunk.data(), count);
    at_end_ = count == 0;
    if (pending_.size() > max_text_bytes) {
      fail(ErrorKind::limit, "A line of standard input is longer than {}.", readable_bytes(max_text_bytes));
    }
    if (pending_.starts_with("\xFF\xFE") || pending_.starts_with("\xFE\xFF")) {
      // UTF-16 cannot be cut into lines as bytes, and it comes from a file, so it is read whole.
      pending_ = clean_text(pending_ + read_standard_input(), "standard input");
      at_end_ = true;
    }
    return true;
  }

  std::string pending_;
  bool at_end_ = false;
};

/// Adds a line to a message, and returns whether more must follow. `quoted` says that a """ is open.
bool append_line(std::string& message, std::string_view line, bool& quoted) {
  constexpr std::string_view quotes = R"(""")";
  if (message.empty() && !quoted && line.starts_with(quotes)) {
    quoted = true;
    line.remove_prefix(quotes.size());
    if (line.empty()) return true;
  }
  if (quoted && line.ends_with(quotes)) {
    message += line.substr(0, line.size() - quotes.size());
    if (message.ends_with('\n')) message.pop_back();
    return false;
  }
  message += line;
  if (!quoted && !line.ends_with('\\')) return false;
  if (!quoted) message.pop_back();
  message += '\n';
  return true;
}

}  // namespace

std::optional<std::string> read_message(LineReader& reader) {
  std::optional<InterruptScope> interrupt;
  if (input_is_terminal()) interrupt.emplace(InterruptScope::Repeat::is_recorded);
  std::string message;
  bool quoted = false;
  while (true) {
    const Line line = reader.read(message.empty() && !quoted ? "> " : ". ");
    if (line.status == Line::Status::entered) {
      if (!append_line(message, line.text, quoted)) return message;
      continue;
    }
    if (input_is_terminal()) note("");
    if (line.status == Line::Status::end_of_input) {
      // A file's last message is answered even if it was left open.
      return message.empty() || input_is_terminal() ? std::nullopt : std::optional(message);
    }
    message.clear();
    quoted = false;
  }
}

std::unique_ptr<LineReader> make_line_reader() {
  std::unique_ptr<LineReader> editor = input_is_terminal() && output_is_terminal() ? make_line_editor() : nullptr;
  return editor ? std::move(editor) : std::make_unique<PlainLineReader>();
}

}  // namespace treadle::cli
