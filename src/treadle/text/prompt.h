#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace treadle {

/// Text for the tokenizer, with the parts that came from a user and so can never make a control token.
struct Prompt {
  struct Span {
    size_t begin = 0;  // bytes
    size_t end = 0;
  };

  std::string text;
  std::vector<Span> literal;  // ascending and disjoint
};

}  // namespace treadle
