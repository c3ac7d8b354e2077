#include "console.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "progress_display.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/base/utf8.h"

namespace treadle::cli {
namespace {

bool line_is_open = false;
bool status_is_shown = false;

bool is_terminal(int descriptor) { return ::isatty(descriptor) == 1; }

/// The escapes are JSON's, so that JSON stays valid.
std::string without_controls(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = first_utf8(text);
    const bool control = character.code < 0x20 || (character.code >= 0x7F && character.code < 0xA0);
    if (control && character.code != '\n' && character.code != '\t' && !text.starts_with("\r\n")) {
      result += formatted("\\u{:04x}", static_cast<uint32_t>(character.code));
    } else {
      append_utf8(result, character.code);
    }
    text.remove_prefix(character.size);
  }
  return result;
}

/// Returns 0, or the errno of the failure.
int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = descriptor, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

int write_text(int descriptor, std::string_view text) {
  return is_terminal(descriptor) ? write_all(descriptor, without_controls(text)) : write_all(descriptor, text);
}

void clear_status() {
  if (std::exchange(status_is_shown, false)) write_all(STDERR_FILENO, "\r\x1b[K");
}

size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void reserve_standard_streams() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    // Opened the wrong way round, so that using the stream still fails.
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

bool input_is_terminal() { return is_terminal(STDIN_FILENO); }
bool output_is_terminal() { return is_terminal(STDOUT_FILENO); }

std::string read_input(std::string_view what) {
  if (input_is_terminal()) note(formatted("Type {}, then Ctrl-D on an empty line.", what));
  return read_standard_input();
}

std::string read_input_text(std::string_view what) {
  std::string text = clean_text(read_input(what), "standard input");
  require_utf8(text, "standard input");
  return text;
}

void print(std::string_view text) {
  if (text.empty()) return;
  clear_status();
  const int code = write_text(STDOUT_FILENO, text);
  if (code == EPIPE) throw OutputClosed();
  if (code != 0) fail(ErrorKind::io, "Cannot write to standard output: {}.", std::strerror(code));
  line_is_open = !text.ends_with('\n');
}

void print_json(const Json& value) { print(value.dump() + "\n"); }

void print_table(const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t widest = 80;  // one long cell must not pad every row
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], std::min(row[column].size(), widest));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      text += formatted("{:{}}  ", row[column], widths[column]);
    text += (row.empty() ? "" : row.back()) + "\n";
  }
  print(text);
}

void print_figures(std::vector<std::vector<std::string>> rows) {
  for (size_t column = 1; !rows.empty() && column < rows.front().size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows) width = std::max(width, row.at(column).size());
    for (auto& row : rows) row[column].insert(0, width - row[column].size(), ' ');
  }
  print_table(rows);
}

void end_line() {
  if (line_is_open) print("\n");
}

void note(std::string_view text) {
  clear_status();
  if (output_is_terminal() && is_terminal(STDERR_FILENO) && std::exchange(line_is_open, false)) {
    write_all(STDERR_FILENO, "\n");
  }
  write_text(STDERR_FILENO, formatted("{}\n", text));
}

void show_prompt(std::string_view text) { write_text(STDERR_FILENO, text); }

bool can_show_status() { return is_terminal(STDERR_FILENO) && environment("TERM") != "dumb"; }

void show_status(std::string_view text) {
  // A line that wraps could not be erased.
  std::string line = without_controls(text.substr(0, text.find('\n')));
  line = without_controls(line.substr(0, terminal_columns() - 1));
  write_all(STDERR_FILENO, formatted("\r{}\x1b[K", line));
  status_is_shown = true;
}

Reporter console_reporter() { return {.on_note = note, .on_progress = ProgressDisplay(can_show_status())}; }

}  // namespace treadle::cli
