// From a regular expression to an automaton: Thompson's construction, and then the removal of its empty moves.
#include <map>
#include <set>

#include "treadle/text/grammar/automaton.h"
#include "treadle/text/grammar/regex.h"

namespace treadle::grammar {
namespace {

class Construction {
 public:
  Construction(const Regex& regex, Budget& budget) : budget_(budget) {
    const Regex any = {.kind = Regex::Kind::characters, .characters = CharacterSet::all()};
    const Regex rest = {.kind = Regex::Kind::repetition, .parts = {any}};
    end_ = append(rest, append(regex, append(rest, add())));
    automaton_ = without_empty_moves();
  }

  Automaton take() { return std::move(automaton_); }

 private:
  struct Move {
    const Regex* test = nullptr;  // characters or an anchor; null for an empty move
    size_t to = 0;
  };

  size_t add() {
    budget_.spend(1);
    moves_.emplace_back();
    return moves_.size() - 1;
  }

  size_t follow(size_t from, const Regex* test = nullptr) {
    const size_t to = add();
    moves_[from].push_back({test, to});
    return to;
  }

  void link(size_t from, size_t to) { moves_[from].push_back({nullptr, to}); }

  size_t repeat(const Regex& regex, size_t at) {
    const Regex& part = regex.parts[0];
    for (size_t i = 0; i < regex.least; ++i) at = append(part, at);
    if (!regex.most) {
      const size_t loop = follow(at);
      link(append(part, loop), loop);
      return follow(loop);
    }
    const size_t end = follow(at);
    for (size_t i = regex.least; i < *regex.most; ++i) link(at = append(part, at), end);
    return end;
  }

  /// Returns the state in which a match that began in `at` ends.
  size_t append(const Regex& regex, size_t at) {
    budget_.spend(1);
    if (regex.kind == Regex::Kind::repetition) return repeat(regex, at);
    if (regex.kind == Regex::Kind::sequence) {
      for (const Regex& part : regex.parts) at = append(part, at);
      return at;
    }
    if (regex.kind != Regex::Kind::choice) return follow(at, &regex);
    const size_t end = add();
    for (const Regex& part : regex.parts) link(append(part, at), end);
    return end;
  }

  /// The characters that can follow `origin`, with the states of this construction that they lead to.
  Automaton::State closure(size_t origin) {
    Automaton::State result;
    std::set<std::pair<size_t, bool>> seen;
    std::vector<std::pair<size_t, bool>> pending = {{origin, false}};  // and whether a $ was passed
    while (!pending.empty()) {
      const auto [state, ended] = pending.back();
      pending.pop_back();
      if (!seen.emplace(state, ended).second) continue;
      result.accepting |= state == end_;
      for (const auto [test, to] : moves_[state]) {
        budget_.spend(1 + (test == nullptr ? 0 : test->characters.ranges().size() / 8));
        if (test == nullptr || (test->kind == Regex::Kind::text_start && origin == 0)) {
          pending.emplace_back(to, ended);
        } else if (test->kind == Regex::Kind::text_end) {
          pending.emplace_back(to, true);
        } else if (test->kind == Regex::Kind::characters && !ended) {
          result.edges.push_back({test->characters, to});
        }
      }
    }
    return result;
  }

  Automaton without_empty_moves() {
    Automaton automaton;
    std::vector<size_t> origins = {0};
    std::map<size_t, size_t> numbers = {{0, 0}};
    for (size_t done = 0; done < origins.size(); ++done) {
      automaton.states.push_back(closure(origins[done]));
      for (Automaton::Edge& edge : automaton.states.back().edges) {
        const auto [place, added] = numbers.try_emplace(edge.to, origins.size());
        if (added) origins.push_back(edge.to);
        edge.to = place->second;
      }
    }
    return automaton;
  }

  Budget& budget_;
  std::vector<std::vector<Move>> moves_;
  size_t end_ = 0;
  Automaton automaton_;
};

}  // namespace

Automaton pattern_texts(std::string_view pattern, Budget& budget) {
  return Construction(parse_regex(pattern, budget), budget).take();
}

}  // namespace treadle::grammar
