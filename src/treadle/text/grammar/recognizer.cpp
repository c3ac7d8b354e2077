#include "treadle/text/grammar/recognizer.h"

#include <algorithm>
#include <set>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

using Edge = Grammar::Edge;
using Item = Recognizer::Item;

// Work is counted in items and edges, and a node's table of moves is worth this many.
constexpr size_t work_of_node = 64;
constexpr size_t most_work_kept = 200'000;  // about 3 MB
constexpr size_t most_work_for_token = 4'000'000;

/// Adds the item that has taken the edge, unless its rule could then no longer end within its limit.
void take(const Grammar& grammar, Item item, const Edge& edge, std::vector<Item>& items) {
  item.state = edge.to;
  if (edge.counted && item.room != unlimited) --item.room;
  if (grammar[edge.to].fewest <= item.room) items.push_back(item);
}

}  // namespace

Recognizer::Recognizer(std::shared_ptr<const Grammar> grammar) : grammar_(std::move(grammar)) {
  callers_.push_back(&caller_numbers_.try_emplace({}, 0).first->first);
  forget();
}

void Recognizer::forget() {
  nodes_.clear();
  positions_.clear();
  moves_.clear();
  work_ = work_before_token_ = 0;
  node({});  // dead
}

bool Recognizer::make_room() {
  work_before_token_ = work_;
  if (work_ < most_work_kept) return false;
  forget();
  return true;
}

void Recognizer::spend(size_t work) {
  work_ += work;
  if (work_ - work_before_token_ > most_work_for_token) {
    fail(ErrorKind::limit,
         "The schema is too ambiguous: the output matches it in too many ways at once. Anchor its patterns, or give "
         "its alternatives different beginnings.");
  }
}

Recognizer::Node Recognizer::node(const Position& position) {
  if (const auto found = nodes_.find(position); found != nodes_.end()) return found->second;
  spend(work_of_node);
  const auto added = nodes_.emplace(position, static_cast<Node>(positions_.size())).first;
  positions_.push_back(&added->first);
  const auto moves = moves_.insert(moves_.end(), 256, dead);
  for (const Item& item : position.items) {
    for (const Edge& edge : (*grammar_)[item.state].edges) {
      if (edge.kind == Edge::Kind::bytes) std::fill(moves + edge.bytes.low, moves + edge.bytes.high + 1, unknown);
    }
  }
  return added->second;
}

Recognizer::Node Recognizer::work_out(Node from, uint8_t byte) {
  int low = 0;  // the bytes around this one that take the same edges
  int high = 255;
  std::vector<Item> moved;
  for (const Item& item : position(from).items) {
    const std::vector<Edge>& edges = (*grammar_)[item.state].edges;
    spend(1 + edges.size() / 16);
    for (const Edge& edge : edges) {
      if (edge.kind != Edge::Kind::bytes) continue;
      if (edge.bytes.high < byte) {
        low = std::max(low, edge.bytes.high + 1);
      } else if (edge.bytes.low > byte) {
        high = std::min(high, edge.bytes.low - 1);
      } else {
        low = std::max<int>(low, edge.bytes.low);
        high = std::min<int>(high, edge.bytes.high);
        take(*grammar_, item, edge, moved);
      }
    }
  }
  const Node to = node(close(std::move(moved)));
  std::fill_n(&moves_[static_cast<size_t>(from) * 256 + low], high - low + 1, to);
  return to;
}

std::vector<Item> Recognizer::enter(const std::map<StateId, std::vector<Item>>& calls) {
  std::vector<Item> entered;
  for (auto [rule, callers] : calls) {
    if (callers.empty()) continue;
    std::sort(callers.begin(), callers.end());
    const auto [place, added] = caller_numbers_.try_emplace(std::move(callers), static_cast<int32_t>(callers_.size()));
    if (added) callers_.push_back(&place->first);
    entered.push_back({.state = rule, .room = (*grammar_)[rule].most, .callers = place->second});
  }
  return entered;
}

Recognizer::Position Recognizer::close(std::vector<Item> pending) {
  std::set<Item> seen;
  std::map<StateId, std::vector<Item>> calls;
  Position position;
  while (!pending.empty()) {
    const Item item = pending.back();
    pending.pop_back();
    spend(1);
    if (!seen.insert(item).second) continue;
    const Grammar::State& state = (*grammar_)[item.state];
    if (state.accepting) {
      position.may_end |= item.callers == 0;
      pending.insert(pending.end(), callers_[item.callers]->begin(), callers_[item.callers]->end());
    }
    bool reads = false;
    for (const Edge& edge : state.edges) {
      reads |= edge.kind == Edge::Kind::bytes;
      if (edge.kind == Edge::Kind::empty) take(*grammar_, item, edge, pending);
      if (edge.kind == Edge::Kind::call) take(*grammar_, item, edge, calls[edge.rule]);
    }
    if (reads) position.items.push_back(item);
  }
  for (const Item& item : enter(calls)) position.items.push_back(item);  // a called rule begins with a byte
  std::sort(position.items.begin(), position.items.end());
  return position;
}

}  // namespace treadle::grammar
