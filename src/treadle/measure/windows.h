#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "treadle/text/tokenizer.h"

namespace treadle {

/// Tokens that are evaluated together, from an empty cache.
using Window = std::vector<TokenId>;

struct WindowOptions {
  int64_t size = 2048;
  /// Otherwise every token is in exactly one window. With `fixed`, windows begin at multiples of `size`, BOS replaces
  /// the first token of each and a shorter last one is left out, which is how llama.cpp cuts a text.
  bool fixed = false;
};

/// Cuts tokens into consecutive windows. Where `bos` is given, the tokens begin with it and so does every window.
std::vector<Window> cut_windows(std::span<const TokenId> tokens, std::optional<TokenId> bos,
                                const WindowOptions& options);

/// The BOS that the tokenizer puts before every text, if it does.
std::optional<TokenId> added_bos(const Tokenizer& tokenizer);

}  // namespace treadle
