#include "treadle/engine/scheduling/prefix_cache.h"

#include <algorithm>

namespace treadle {
namespace {

int64_t common_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::span<const TokenId> page_of(std::span<const TokenId> tokens, int64_t first) {
  return tokens.subspan(first, std::min(page_tokens, std::ssize(tokens) - first));
}

template <class Item>
void move_to_back(std::list<Item>& list, typename std::list<Item>::iterator place) {
  list.splice(list.end(), list, place);
}

}  // namespace

PrefixCache::Match PrefixCache::find(std::span<const TokenId> tokens, int32_t adapter) {
  Match match;
  Start best;
  int64_t windowed_from = 0;  // from this page on, the path has all of its window pages
  Node* parent = &roots_[adapter];
  for (int64_t first = 0; parent != nullptr && first < std::ssize(tokens); first += page_tokens) {
    Node* next = nullptr;
    for (Node* child : parent->children) {
      const int64_t common = common_length(page_of(tokens, first), child->tokens);
      match.common_tokens = std::max(match.common_tokens, first + common);
      if (common == page_tokens) next = child;
      const Start start = last_start(*child, common);
      const int64_t length = first + start.offset;
      if (start.offset == 0 || length <= match.tokens) continue;
      if (capacity_.window > 0 && capacity_.first_window_page(length) < windowed_from) continue;
      match.tokens = length;
      best = start;
    }
    if (next != nullptr && next->window_tokens < page_tokens) windowed_from = first / page_tokens + 1;
    parent = next;
  }
  if (match.tokens > 0) collect(best, match);
  return match;
}

PrefixCache::Start PrefixCache::last_start(Node& node, int64_t common) const {
  if (capacity_.window > 0) common = std::min(common, node.window_tokens);
  if (capacity_.state_slots == 0) return {.node = &node, .offset = common};
  Start start;
  for (const auto& checkpoint : node.checkpoints) {
    if (checkpoint->offset <= common && checkpoint->offset > start.offset) {
      start = {.node = &node, .offset = checkpoint->offset, .checkpoint = checkpoint};
    }
  }
  return start;
}

void PrefixCache::collect(const Start& start, Match& match) {
  int64_t index = pages_for(match.tokens);
  match.ends_page = start.offset == std::ssize(start.node->tokens);
  match.ends_window_page = start.offset == start.node->window_tokens;
  match.pages.resize(index);
  if (capacity_.window > 0) match.window_pages.resize(index, no_page);
  for (Node* node = start.node; node->parent != nullptr; node = node->parent) {
    match.pages[--index] = node->page;
    if (capacity_.window == 0 || index < capacity_.first_window_page(match.tokens)) continue;
    match.window_pages[index] = node->window_page;
    move_to_back(windowed_, node->window_place);
  }
  if (capacity_.state_slots > 0) {
    match.state = start.checkpoint->slot;
    move_to_back(checkpoints_, start.checkpoint);
  }
  touch_path(start.node);
}

void PrefixCache::add(const Sequence& sequence, int64_t count, std::span<const Snapshot> states) {
  const std::span<const TokenId> all = std::span(sequence.tokens).first(count);
  Node* node = &roots_[sequence.adapter];
  for (int64_t first = 0; first < count; first += page_tokens) {
    const std::span<const TokenId> tokens = page_of(all, first);
    const int64_t index = first / page_tokens;
    node = &child_for(*node, tokens, sequence.pages[index]);
    if (capacity_.window > 0) add_window_page(*node, sequence.window_pages[index], std::ssize(tokens));
    for (; !states.empty() && states.front().tokens <= first + page_tokens; states = states.subspan(1)) {
      add_checkpoint(*node, states.front().tokens - first, states.front().slot);
    }
  }
  touch_path(node);
}

/// The node that holds these tokens, and perhaps more.
PrefixCache::Node& PrefixCache::child_for(Node& parent, std::span<const TokenId> tokens, PageId page) {
  const auto found = std::ranges::find_if(parent.children, [&](const Node* child) {
    return common_length(tokens, child->tokens) == std::min(std::ssize(tokens), std::ssize(child->tokens));
  });
  Node* node = found == parent.children.end() ? nullptr : *found;
  if (node == nullptr) {
    node = parent.children.emplace_back(&nodes_.emplace_back());
    node->parent = &parent;
    node->place = std::prev(nodes_.end());
  }
  if (node->tokens.size() < tokens.size()) {
    pools_.pages.keep(page);
    if (node->page != no_page) pools_.pages.forget(node->page);
    node->page = page;
    node->tokens.assign(tokens.begin(), tokens.end());
  }
  return *node;
}

void PrefixCache::add_window_page(Node& node, PageId page, int64_t tokens) {
  if (page == no_page) return;
  if (node.window_tokens >= tokens) {
    move_to_back(windowed_, node.window_place);
    return;
  }
  drop_window_page(node);
  pools_.window_pages.keep(page);
  node.window_page = page;
  node.window_tokens = tokens;
  node.window_place = windowed_.insert(windowed_.end(), &node);
}

void PrefixCache::add_checkpoint(Node& node, int64_t offset, PageId slot) {
  for (const auto& checkpoint : node.checkpoints) {
    if (checkpoint->offset != offset) continue;
    move_to_back(checkpoints_, checkpoint);
    return;
  }
  pools_.states.keep(slot);
  node.checkpoints.push_back(checkpoints_.insert(checkpoints_.end(), {.node = &node, .offset = offset, .slot = slot}));
}

void PrefixCache::touch_path(Node* node) {
  for (; node->parent != nullptr; node = node->parent) move_to_back(nodes_, node->place);
}

PageId PrefixCache::take_page() {
  PagePool& pool = pools_.pages;
  while (pool.free() == 0 && pool.cached() > 0) {
    const auto idle = std::ranges::find_if(
        nodes_, [&](const Node& node) { return node.children.empty() && !pool.is_used(node.page); });
    // An idle page can lie above one that is in use, where two sequences computed the same tokens.
    drop_leaf(idle == nodes_.end() ? nodes_.front() : *idle);
  }
  return pool.take();
}

PageId PrefixCache::take_window_page() {
  PagePool& pool = pools_.window_pages;
  while (pool.free() == 0 && pool.cached() > 0) {
    drop_window_page(**std::ranges::find_if(windowed_, [&](Node* node) { return !pool.is_used(node->window_page); }));
  }
  return pool.take();
}

PageId PrefixCache::take_state() {
  PagePool& pool = pools_.states;
  while (pool.free() == 0 && pool.cached() > 0) {
    const auto idle =
        std::ranges::find_if(checkpoints_, [&](const Checkpoint& one) { return !pool.is_used(one.slot); });
    pool.forget(idle->slot);
    std::erase(idle->node->checkpoints, idle);
    checkpoints_.erase(idle);
  }
  return pool.take();
}

void PrefixCache::drop_window_page(Node& node) {
  if (node.window_page == no_page) return;
  pools_.window_pages.forget(node.window_page);
  windowed_.erase(node.window_place);
  node.window_page = no_page;
  node.window_tokens = 0;
}

void PrefixCache::drop_leaf(Node& node) {
  pools_.pages.forget(node.page);
  drop_window_page(node);
  for (const auto& checkpoint : node.checkpoints) {
    pools_.states.forget(checkpoint->slot);
    checkpoints_.erase(checkpoint);
  }
  std::erase(node.parent->children, &node);
  nodes_.erase(node.place);
}

}  // namespace treadle
