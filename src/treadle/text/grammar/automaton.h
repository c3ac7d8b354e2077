// Regular sets of texts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "treadle/text/grammar/budget.h"
#include "treadle/text/grammar/character_set.h"

namespace treadle::grammar {

/// A nondeterministic automaton over characters, without empty moves. It starts in state 0.
struct Automaton {
  struct Edge {
    CharacterSet characters;
    size_t to = 0;
  };
  struct State {
    std::vector<Edge> edges;
    bool accepting = false;
  };

  bool accepts(std::string_view text, Budget& budget) const;

  std::vector<State> states;
};

/// The texts of at least `least` characters, all from the set.
Automaton texts_of(const CharacterSet& characters, size_t least, Budget& budget);
/// The texts that do not hold `marker`, whose first character must not recur in it.
Automaton texts_without(std::u32string_view marker);
/// Every text but these.
Automaton texts_other_than(std::span<const std::string> words, Budget& budget);
Automaton intersection(const Automaton& first, const Automaton& second, Budget& budget);

/// Texts in which an ECMAScript regular expression finds a match. Where dialects differ, as on whether `\w` holds `é`,
/// it has only those that match in all of them.
Automaton pattern_texts(std::string_view pattern, Budget& budget);
/// The pattern of a JSON Schema format, or an empty one for a format that is only an annotation.
std::string format_pattern(std::string_view format);

}  // namespace treadle::grammar
