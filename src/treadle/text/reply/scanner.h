#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace treadle::replies {

/// Finds markers in text that comes a byte at a time.
class Scanner {
 public:
  struct Step {
    std::string text;         // what is now certain to be no marker
    std::string_view marker;  // the one that follows it, if any
  };

  /// An empty marker is never found.
  explicit Scanner(std::vector<std::string> markers) : markers_(std::move(markers)) {}

  Step push(char byte) {
    Step step;
    for (held_ += byte; !held_.empty(); held_.erase(0, 1)) {
      const auto found =
          std::ranges::find_if(markers_, [&](const std::string& each) { return each.starts_with(held_); });
      if (found != markers_.end()) {
        if (*found == held_) step.marker = *found;
        break;
      }
      step.text += held_[0];
    }
    if (!step.marker.empty()) held_.clear();
    return step;
  }

  bool holds_text() const { return !held_.empty(); }
  /// Gives up what might have become a marker.
  std::string release() { return std::exchange(held_, {}); }

 private:
  std::vector<std::string> markers_;
  std::string held_;
};

}  // namespace treadle::replies
