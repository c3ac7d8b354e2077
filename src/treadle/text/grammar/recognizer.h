#pragma once

#include <compare>
#include <map>
#include <memory>
#include <vector>

#include "treadle/text/grammar/grammar.h"

namespace treadle::grammar {

/// Reads bytes by a grammar, as a deterministic automaton whose nodes and moves are worked out on first use.
class Recognizer {
 public:
  /// One way to have read the bytes so far.
  struct Item {
    StateId state = 0;
    int32_t room = unlimited;  // counted edges that its rule has left
    int32_t callers = 0;       // the list of items that go on when its rule ends; 0 ends the output

    auto operator<=>(const Item&) const = default;
  };

  /// All the ways. Calls of one rule at one byte share an item, so that ambiguity does not multiply with depth.
  struct Position {
    std::vector<Item> items;  // ascending; each has an edge on a byte
    bool may_end = false;

    auto operator<=>(const Position&) const = default;
  };

  using Node = int32_t;
  static constexpr Node dead = 0;

  explicit Recognizer(std::shared_ptr<const Grammar> grammar);

  Position start() { return close({Item{}}); }
  Node node(const Position& position);
  const Position& position(Node node) const { return *positions_[node]; }

  Node next(Node from, uint8_t byte) {
    const Node known = moves_[static_cast<size_t>(from) * 256 + byte];
    return known != unknown ? known : work_out(from, byte);
  }

  /// Call it before each token. Where it returns true, it has forgotten every node; positions stay valid.
  bool make_room();

 private:
  static constexpr Node unknown = -1;

  Node work_out(Node from, uint8_t byte);
  Position close(std::vector<Item> pending);
  std::vector<Item> enter(const std::map<StateId, std::vector<Item>>& calls);
  void spend(size_t work);
  void forget();

  std::shared_ptr<const Grammar> grammar_;
  std::map<std::vector<Item>, int32_t> caller_numbers_;
  std::vector<const std::vector<Item>*> callers_;
  std::map<Position, Node> nodes_;
  std::vector<const Position*> positions_;
  std::vector<Node> moves_;  // [nodes, 256]
  size_t work_ = 0;          // since the nodes were last forgotten
  size_t work_before_token_ = 0;
};

}  // namespace treadle::grammar
