#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace treadle {

struct Progress {
  std::string_view label;
  uint64_t done = 0;  // bytes
  uint64_t total = 0;
};

/// How the library, which never prints, tells its caller what is going on. Either function may be empty.
struct Reporter {
  std::function<void(std::string_view)> on_note;
  std::function<void(const Progress&)> on_progress;

  void note(std::string_view text) const {
    if (on_note) on_note(text);
  }

  void progress(const Progress& progress) const {
    if (on_progress) on_progress(progress);
  }
};

}  // namespace treadle
