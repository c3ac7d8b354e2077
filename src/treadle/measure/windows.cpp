#include "treadle/measure/windows.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle {

std::vector<Window> cut_windows(std::span<const TokenId> tokens, std::optional<TokenId> bos,
                                const WindowOptions& options) {
  if (options.size < 2) {
    fail(ErrorKind::invalid_argument, "A window needs at least 2 tokens, but the context is {}.", options.size);
  }
  const auto size = static_cast<size_t>(options.size);
  if (options.fixed && tokens.size() < size) {
    fail(ErrorKind::invalid_argument, "The text has {} tokens, too few for one fixed window of {}.",
         with_commas(std::ssize(tokens)), with_commas(options.size));
  }
  std::vector<Window> windows;
  while (tokens.size() >= (options.fixed ? size : 1)) {
    Window window;
    if (bos) {
      window.push_back(*bos);
      if (options.fixed || windows.empty()) tokens = tokens.subspan(1);
    }
    const auto taken = tokens.first(std::min(size - window.size(), tokens.size()));
    window.insert(window.end(), taken.begin(), taken.end());
    tokens = tokens.subspan(taken.size());
    windows.push_back(std::move(window));
  }
  return windows;
}

std::optional<TokenId> added_bos(const Tokenizer& tokenizer) {
  // BOS and EOS may be one token, so an empty text would not tell which of them was added.
  const std::vector<TokenId> ids = tokenizer.encode("a");
  return !ids.empty() && ids.front() == tokenizer.bos() ? tokenizer.bos() : std::nullopt;
}

}  // namespace treadle
