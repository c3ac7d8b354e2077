#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "treadle/text/grammar/automaton.h"

namespace treadle::grammar {

using StateId = int32_t;

inline constexpr int32_t unlimited = INT32_MAX;

/// A context-free set of byte strings: automata, called rules, that can call each other. A rule is known by its first
/// state, and state 0 begins the whole output. A rule that is called must begin with a byte. A rule may limit how many
/// of its counted edges are taken, so that a longest length costs no states.
class Grammar {
 public:
  struct Edge {
    enum class Kind : uint8_t { empty, bytes, call };

    Kind kind = Kind::empty;
    ByteRange bytes;
    bool counted = false;
    StateId rule = 0;
    StateId to = 0;
  };

  struct State {
    std::vector<Edge> edges;
    bool accepting = false;
    int32_t most = unlimited;    // in a rule's first state, its limit
    int32_t fewest = unlimited;  // counted edges between here and the rule's end; `prune` finds it
  };

  const State& operator[](StateId state) const { return states_[state]; }
  Budget& budget() { return budget_; }

  StateId add();
  void add_edge(StateId from, const Edge& edge);
  void link(StateId from, StateId to) { add_edge(from, {.to = to}); }
  void accept(StateId state) { states_[state].accepting = true; }
  void limit(StateId rule, int32_t most) { states_[rule].most = most; }

  // Each of these adds a path from a state, and returns the state in which it ends.
  StateId text(StateId from, std::string_view bytes);
  StateId call(StateId from, StateId rule);
  /// The automaton's characters stand for bytes. Those that UTF-8 never uses, 0xFE and above, are left out.
  StateId bytes(StateId from, const Automaton& automaton);
  /// The path from `from` to `end` may be skipped.
  StateId optional(StateId from, StateId end);

  /// Removes every edge after which the output could not be completed. Returns whether any output is left.
  bool prune();

 private:
  void add_bytes(StateId from, const CharacterSet& bytes, StateId to);
  bool can_complete(StateId state) const {
    return states_[state].fewest != unlimited && states_[state].fewest <= states_[state].most;
  }
  void find_fewest();

  std::vector<State> states_{1};
  Budget budget_;
};

}  // namespace treadle::grammar
