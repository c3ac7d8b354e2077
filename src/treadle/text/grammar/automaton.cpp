#include "treadle/text/grammar/automaton.h"

#include <algorithm>
#include <map>
#include <set>

namespace treadle::grammar {

bool Automaton::accepts(std::string_view text, Budget& budget) const {
  std::set<size_t> current = {0};
  for (const char32_t code : characters_of(text)) {
    std::set<size_t> next;
    for (const size_t state : current) {
      budget.spend(states[state].edges.size());
      for (const Edge& edge : states[state].edges) {
        if (edge.characters.contains(code)) next.insert(edge.to);
      }
    }
    current = std::move(next);
  }
  return std::ranges::any_of(current, [&](size_t state) { return states[state].accepting; });
}

Automaton texts_of(const CharacterSet& characters, size_t least, Budget& budget) {
  budget.spend(4 * least);
  Automaton texts;
  for (size_t i = 0; i <= least; ++i)
    texts.states.push_back({.edges = {{characters, std::min(i + 1, least)}}, .accepting = i == least});
  return texts;
}

Automaton texts_without(std::u32string_view marker) {
  Automaton texts;
  const CharacterSet first = CharacterSet::of(marker.substr(0, 1));
  for (size_t matched = 0; matched < marker.size(); ++matched) {
    const CharacterSet next = CharacterSet::of(marker.substr(matched, 1));
    Automaton::State state = {.edges = {{~(first | next), 0}}, .accepting = true};
    if (matched > 0) state.edges.push_back({first, 1});
    if (matched + 1 < marker.size()) state.edges.push_back({next, matched + 1});
    texts.states.push_back(std::move(state));
  }
  return texts;
}

Automaton texts_other_than(std::span<const std::string> words, Budget& budget) {
  // A trie of the words, and state 1 for a text that has left it.
  constexpr size_t other = 1;
  Automaton texts = {.states = {{.accepting = true}, {.accepting = true}}};
  std::vector<std::map<char32_t, size_t>> children(2);
  for (const std::string& word : words) {
    budget.spend(4 * word.size());
    size_t state = 0;
    for (const char32_t code : characters_of(word)) {
      state = children[state].try_emplace(code, children.size()).first->second;
      children.resize(std::max(children.size(), state + 1));
    }
    texts.states.resize(children.size(), {.accepting = true});
    texts.states[state].accepting = false;
  }
  for (size_t state = 0; state < children.size(); ++state) {
    std::u32string known;
    for (const auto& [code, child] : children[state]) {
      known += code;
      texts.states[state].edges.push_back({CharacterSet::between(code, code), child});
    }
    texts.states[state].edges.push_back({~CharacterSet::of(known), other});
  }
  return texts;
}

Automaton intersection(const Automaton& first, const Automaton& second, Budget& budget) {
  using Pair = std::pair<size_t, size_t>;
  std::vector<Pair> pairs = {{0, 0}};
  std::map<Pair, size_t> numbers = {{{0, 0}, 0}};
  Automaton both;
  for (size_t done = 0; done < pairs.size(); ++done) {
    const Automaton::State& left = first.states[pairs[done].first];
    const Automaton::State& right = second.states[pairs[done].second];
    Automaton::State state = {.accepting = left.accepting && right.accepting};
    for (const Automaton::Edge& one : left.edges) {
      for (const Automaton::Edge& other : right.edges) {
        budget.spend(1 + (one.characters.ranges().size() + other.characters.ranges().size()) / 8);
        CharacterSet shared = one.characters & other.characters;
        if (shared.empty()) continue;
        const auto [place, added] = numbers.try_emplace({one.to, other.to}, pairs.size());
        if (added) pairs.push_back(place->first);
        state.edges.push_back({std::move(shared), place->second});
      }
    }
    both.states.push_back(std::move(state));
  }
  return both;
}

}  // namespace treadle::grammar
