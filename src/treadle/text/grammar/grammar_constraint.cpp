#include "treadle/text/grammar/grammar_constraint.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

using Node = Recognizer::Node;
using Position = Recognizer::Position;

/// Where a step can lead.
struct Reach {
  std::vector<Node> nodes;  // distinct, and none is dead
  bool can_die = false;

  void add(Node node) {
    if (node == Recognizer::dead) {
      can_die = true;
    } else if (std::ranges::find(nodes, node) == nodes.end()) {
      nodes.push_back(node);
    }
  }
  void add(const Reach& other) {
    can_die |= other.can_die;
    for (const Node node : other.nodes) add(node);
  }
};

/// What one output and its clones have worked out about their grammar.
class Matcher {
 public:
  Matcher(std::shared_ptr<const Grammar> grammar, std::shared_ptr<const TokenIndex> index)
      : recognizer_(std::move(grammar)), index_(std::move(index)) {}

  Position start() { return recognizer_.start(); }

  void fill_mask(const Position& position, std::span<uint32_t> mask) {
    if (mask.size() < index_->words) {
      fail(ErrorKind::invalid_argument, "A mask has {} bits, but the tokenizer has {} tokens.", mask.size() * 32,
           index_->tokenizer.size());
    }
    const Node node = look_up(position);
    auto found = masks_.find(node);
    if (found == masks_.end()) {
      if (masks_.size() == most_masks) masks_.clear();
      found = masks_.emplace(node, compute_mask(node)).first;
    }
    std::fill(std::copy(found->second.begin(), found->second.end(), mask.begin()), mask.end(), 0);
  }

  Position after(const Position& position, TokenId id) {
    if (position.may_end && index_->is_stop(id)) return {.may_end = true};
    const std::string bytes = index_->bytes(id);
    Node node = bytes.empty() ? Recognizer::dead : look_up(position);
    for (const char byte : bytes) node = recognizer_.next(node, static_cast<uint8_t>(byte));
    if (node == Recognizer::dead) fail(ErrorKind::invalid_argument, "The constraint does not allow token {} here.", id);
    return recognizer_.position(node);
  }

 private:
  static constexpr size_t most_masks = 64;
  static constexpr size_t widest_reach = 64;

  Node look_up(const Position& position) {
    if (recognizer_.make_room()) {
      masks_.clear();
      plain_steps_.clear();
    }
    return recognizer_.node(position);
  }

  Reach after_bytes(const Reach& from, ByteRange bytes) {
    Reach reach = {.can_die = from.can_die};
    for (const Node node : from.nodes) {
      for (int byte = bytes.low; byte <= bytes.high; ++byte) reach.add(recognizer_.next(node, byte));
    }
    return reach;
  }

  const Reach& after_plain_character(Node node) {
    if (const auto found = plain_steps_.find(node); found != plain_steps_.end()) return found->second;
    Reach all;
    for (const std::vector<ByteRange>& encoding : index_->plain_characters) {
      Reach reach = {.nodes = {node}};
      for (const ByteRange bytes : encoding) reach = after_bytes(reach, bytes);
      all.add(reach);
      if (all.can_die && !all.nodes.empty()) break;  // which settles it
    }
    return plain_steps_[node] = std::move(all);
  }

  /// The n for which a plain token is allowed exactly if it has at most n characters, where there is one.
  std::optional<size_t> plain_length(Node node) {
    std::vector<Node> reached = {node};
    for (size_t length = 0; length < TokenIndex::longest_plain; ++length) {
      Reach next;
      for (const Node from : reached) next.add(after_plain_character(from));
      if (next.nodes.empty()) return length;
      if (next.can_die || next.nodes.size() > widest_reach) return std::nullopt;
      if (next.nodes == reached) break;
      reached = std::move(next.nodes);
    }
    return TokenIndex::longest_plain;
  }

  std::vector<uint32_t> compute_mask(Node node) {
    const std::optional<size_t> length = plain_length(node);
    std::vector<uint32_t> mask = index_->plain_masks[length.value_or(0)];
    (length ? index_->not_plain : index_->all).allow_accepted(recognizer_, node, mask);
    if (recognizer_.position(node).may_end) {
      for (const TokenId id : index_->stop_tokens) allow(mask, id);
    }
    return mask;
  }

  Recognizer recognizer_;
  std::shared_ptr<const TokenIndex> index_;
  std::unordered_map<Node, std::vector<uint32_t>> masks_;
  std::unordered_map<Node, Reach> plain_steps_;
};

class GrammarState final : public ConstraintState {
 public:
  explicit GrammarState(std::shared_ptr<Matcher> matcher)
      : matcher_(std::move(matcher)), position_(matcher_->start()) {}

  void fill_mask(std::span<uint32_t> mask) override { matcher_->fill_mask(position_, mask); }
  void accept(TokenId id) override { position_ = matcher_->after(position_, id); }
  bool may_end() const override { return position_.may_end; }
  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<GrammarState>(*this); }

 private:
  std::shared_ptr<Matcher> matcher_;
  Position position_;
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(Grammar grammar, std::shared_ptr<const TokenIndex> index)
      : grammar_(std::make_shared<const Grammar>(std::move(grammar))), index_(std::move(index)) {}

  std::unique_ptr<ConstraintState> start() const override {
    return std::make_unique<GrammarState>(std::make_shared<Matcher>(grammar_, index_));
  }

 private:
  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<const TokenIndex> index_;
};

}  // namespace

std::shared_ptr<const Constraint> grammar_constraint(Grammar grammar, std::shared_ptr<const TokenIndex> index) {
  if (!grammar.prune()) {
    fail(ErrorKind::invalid_argument,
         "No value satisfies the schema. Look for bounds that cross, a required property that is not allowed, or a "
         "$ref that never ends.");
  }
  return std::make_shared<const GrammarConstraint>(std::move(grammar), std::move(index));
}

}  // namespace treadle::grammar
