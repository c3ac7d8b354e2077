#include "line_reader.h"

#ifdef TREADLE_HAS_LIBEDIT

#include <fcntl.h>
#include <histedit.h>
#include <langinfo.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "console.h"
#include "signals.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"

namespace treadle::cli {
namespace {

/// A file that only its owner can read, made if need be; empty, after a note, where there can be none.
std::string open_history_file() {
  std::filesystem::path folder = environment("XDG_STATE_HOME").value_or("");
  if (!folder.is_absolute()) folder = std::filesystem::path(environment("HOME").value_or("")) / ".local/state";
  if (!folder.is_absolute()) {
    note("The history is not kept: neither XDG_STATE_HOME nor HOME is set.");
    return "";
  }
  const std::filesystem::path path = folder / "treadle" / "history";
  std::error_code ignored;  // opening the file reports it
  std::filesystem::create_directories(path.parent_path(), ignored);
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) {
    note(formatted("The history is not kept. Cannot write {}: {}.", path.string(), std::strerror(errno)));
    return "";
  }
  ::close(descriptor);
  return path.string();
}

/// libedit drops what the locale cannot decode, and a container's locale is often plain ASCII.
void use_utf8_locale() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(::nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

class LineEditor : public LineReader {
 public:
  LineEditor() {
    constexpr int history_lines = 1000;
    restore_terminal_on_exit();
    use_utf8_locale();
    history_.reset(history_init());
    editor_.reset(el_init("treadle", stdin, stdout, stderr));
    if (!history_ || !editor_) throw std::bad_alloc();
    history(history_.get(), &event_, H_SETSIZE, history_lines);
    history(history_.get(), &event_, H_SETUNIQUE, 1);
    load_history();
    el_set(editor_.get(), EL_CLIENTDATA, this);
    el_set(editor_.get(), EL_PROMPT, current_prompt);
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_SIGNAL, 1);  // it follows the window's size, and restores the terminal on Ctrl-Z
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor_.get(), EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor_.get(), EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    el_source(editor_.get(), nullptr);
  }

  Line read(const std::string& prompt) override {
    prompt_ = prompt;
    int count = 0;
    errno = 0;
    const char* entered = el_gets(editor_.get(), &count);
    if (entered == nullptr) {
      return {.status = count < 0 && errno == EINTR ? Line::Status::interrupted : Line::Status::end_of_input};
    }
    std::string text = entered;
    if (text.ends_with('\n')) text.pop_back();
    if (!text.empty()) remember(text);
    return {.text = text};
  }

 private:
  static char* current_prompt(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return static_cast<LineEditor*>(self)->prompt_.data();
  }

  void load_history() {
    if (history_path_.empty()) return;
    history(history_.get(), &event_, H_CLEAR);
    history(history_.get(), &event_, H_LOAD, history_path_.c_str());
  }

  void remember(const std::string& line) {
    load_history();  // another chat may have added to the file
    history(history_.get(), &event_, H_ENTER, line.c_str());
    if (!history_path_.empty() && history(history_.get(), &event_, H_SAVE, history_path_.c_str()) < 0) {
      note(formatted("The history is not kept. Cannot write {}.", history_path_));
      history_path_.clear();
    }
  }

  std::string history_path_ = open_history_file();
  std::unique_ptr<History, decltype(&history_end)> history_{nullptr, history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{nullptr, el_end};
  HistEvent event_{};
  std::string prompt_;
};

}  // namespace

std::unique_ptr<LineReader> make_line_editor() { return std::make_unique<LineEditor>(); }

}  // namespace treadle::cli

#else

std::unique_ptr<treadle::cli::LineReader> treadle::cli::make_line_editor() { return nullptr; }

#endif
