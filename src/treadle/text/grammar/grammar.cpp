#include "treadle/text/grammar/grammar.h"

#include <algorithm>
#include <functional>
#include <queue>

namespace treadle::grammar {

StateId Grammar::add() {
  budget_.spend(1);
  states_.emplace_back();
  return static_cast<StateId>(states_.size() - 1);
}

void Grammar::add_edge(StateId from, const Edge& edge) {
  budget_.spend(1);
  states_[from].edges.push_back(edge);
}

void Grammar::add_bytes(StateId from, const CharacterSet& bytes, StateId to) {
  constexpr char32_t last_byte = 0xFD;
  for (const auto [low, high] : bytes.ranges()) {
    if (low > last_byte) break;
    const ByteRange range = {static_cast<uint8_t>(low), static_cast<uint8_t>(std::min(high, last_byte))};
    add_edge(from, {.kind = Edge::Kind::bytes, .bytes = range, .to = to});
  }
}

StateId Grammar::text(StateId from, std::string_view bytes) {
  for (const char character : bytes) {
    const auto byte = static_cast<uint8_t>(character);
    const StateId to = add();
    add_edge(from, {.kind = Edge::Kind::bytes, .bytes = {byte, byte}, .to = to});
    from = to;
  }
  return from;
}

StateId Grammar::call(StateId from, StateId rule) {
  const StateId to = add();
  add_edge(from, {.kind = Edge::Kind::call, .rule = rule, .to = to});
  return to;
}

StateId Grammar::bytes(StateId from, const Automaton& automaton) {
  const StateId end = add();
  const StateId first = end + 1;
  for (const Automaton::State& state : automaton.states) {
    const StateId copy = add();
    if (state.accepting) link(copy, end);
    for (const Automaton::Edge& edge : state.edges)
      add_bytes(copy, edge.characters, first + static_cast<StateId>(edge.to));
  }
  for (const Edge& edge : std::vector(states_[first].edges)) add_edge(from, edge);  // so that it can begin a rule
  return end;
}

StateId Grammar::optional(StateId from, StateId end) {
  link(from, end);
  return end;
}

void Grammar::find_fewest() {
  // For each state, the edges whose worth depends on it: those that lead to it and those that call it.
  std::vector<std::vector<std::pair<StateId, const Edge*>>> dependents(states_.size());
  using Entry = std::pair<int32_t, StateId>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> pending;
  for (StateId state = 0; state < std::ssize(states_); ++state) {
    for (const Edge& edge : states_[state].edges) {
      dependents[edge.to].emplace_back(state, &edge);
      if (edge.kind == Edge::Kind::call) dependents[edge.rule].emplace_back(state, &edge);
    }
    if (states_[state].accepting) pending.emplace(0, state);
  }
  while (!pending.empty()) {
    const auto [fewest, state] = pending.top();
    pending.pop();
    if (fewest >= states_[state].fewest) continue;
    budget_.spend(states_[state].fewest == unlimited ? 0 : dependents[state].size());
    states_[state].fewest = fewest;
    for (const auto& [from, edge] : dependents[state]) {
      if (can_complete(edge->to) && (edge->kind != Edge::Kind::call || can_complete(edge->rule)))
        pending.emplace(states_[edge->to].fewest + static_cast<int32_t>(edge->counted), from);
    }
  }
}

bool Grammar::prune() {
  find_fewest();
  for (State& state : states_) {
    std::erase_if(state.edges, [&](const Edge& edge) {
      return !can_complete(edge.to) || (edge.kind == Edge::Kind::call && !can_complete(edge.rule));
    });
  }
  return can_complete(0);
}

}  // namespace treadle::grammar
