#pragma once

#include <list>
#include <map>
#include <span>
#include <vector>

#include "treadle/engine/scheduling/sequence.h"

namespace treadle {

/// A tree of the tokens that have been computed, with one node for each page. The tokens that it keeps never change, so
/// any number of sequences may share it. A sequence can start at a length for which the tree has the pages, the
/// window's pages and the recurrent state; each of the three is given up on its own, the least recently used first.
class PrefixCache {
 public:
  struct Match {
    int64_t tokens = 0;         // where a sequence can start
    int64_t common_tokens = 0;  // how many the tree knows, which may be more
    std::vector<PageId> pages;
    std::vector<PageId> window_pages;  // no_page behind the window
    PageId state = no_page;
    // Whether the last page holds nothing past the match, so that one sequence may go on writing in it.
    bool ends_page = false;
    bool ends_window_page = false;
  };

  /// Both must outlive it.
  PrefixCache(const Capacity& capacity, Pools& pools) : capacity_(capacity), pools_(pools) {}
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  /// Only what was computed under the same adapter can match.
  Match find(std::span<const TokenId> tokens, int32_t adapter);
  /// Keeps the first `count` tokens of a sequence, and these of its states, in the order of their lengths.
  void add(const Sequence& sequence, int64_t count, std::span<const Snapshot> states);

  /// Each takes a free page of its pool, giving up a cached one if it must.
  PageId take_page();
  PageId take_window_page();
  PageId take_state();

 private:
  struct Node;

  struct Checkpoint {
    Node* node = nullptr;
    int64_t offset = 0;  // how many of the node's tokens the state has seen
    PageId slot = no_page;
  };

  struct Node {
    Node* parent = nullptr;
    std::vector<Node*> children;  // none's tokens begin another's; only a full page has any
    std::vector<TokenId> tokens;
    PageId page = no_page;
    PageId window_page = no_page;
    int64_t window_tokens = 0;  // how many of its tokens that page holds
    std::vector<std::list<Checkpoint>::iterator> checkpoints;
    std::list<Node>::iterator place;
    std::list<Node*>::iterator window_place;
  };

  /// A place to start: after `offset` tokens of a node, or 0 for nowhere.
  struct Start {
    Node* node = nullptr;
    int64_t offset = 0;
    std::list<Checkpoint>::iterator checkpoint;
  };

  Start last_start(Node& node, int64_t common) const;
  void collect(const Start& start, Match& match);
  Node& child_for(Node& parent, std::span<const TokenId> tokens, PageId page);
  void add_window_page(Node& node, PageId page, int64_t tokens);
  void add_checkpoint(Node& node, int64_t offset, PageId slot);
  void touch_path(Node* node);
  void drop_window_page(Node& node);
  void drop_leaf(Node& node);

  const Capacity& capacity_;
  Pools& pools_;
  std::map<int32_t, Node> roots_;  // by adapter; only these have no parent
  // Each with the least recently used first. A node comes before its parent.
  std::list<Node> nodes_;
  std::list<Node*> windowed_;
  std::list<Checkpoint> checkpoints_;
};

}  // namespace treadle
