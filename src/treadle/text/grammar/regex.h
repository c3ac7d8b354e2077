#pragma once

#include <optional>
#include <vector>

#include "treadle/text/grammar/budget.h"
#include "treadle/text/grammar/character_set.h"

namespace treadle::grammar {

/// A parsed regular expression.
struct Regex {
  enum class Kind { characters, sequence, choice, repetition, text_start, text_end };

  Kind kind = Kind::sequence;
  CharacterSet characters;
  std::vector<Regex> parts;  // a repetition has one
  size_t least = 0;
  std::optional<size_t> most;
};

/// ECMAScript's syntax. What no automaton can do (lookaround, backreferences, word boundaries) is refused by name.
Regex parse_regex(std::string_view pattern, Budget& budget);

}  // namespace treadle::grammar
