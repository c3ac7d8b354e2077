// Limits on what a model may generate, as masks over its tokens.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "treadle/text/tokenizer.h"

namespace treadle {

/// How far one output has come. A state and its clones belong to one thread at a time.
class ConstraintState {
 public:
  virtual ~ConstraintState() = default;

  /// Overwrites all of `mask`: bit `id % 32` of word `id / 32` says whether that token may come next. The mask has a
  /// bit for each of the tokenizer's ids, and may have more, which become 0. The model's stop tokens are allowed
  /// exactly where `may_end`. No bit is set only where nothing may follow and the model has no stop token.
  virtual void fill_mask(std::span<uint32_t> mask) = 0;
  /// Takes the next token. One that the mask would not allow is an error, and changes nothing.
  virtual void accept(TokenId id) = 0;
  /// Whether the output so far is whole.
  virtual bool may_end() const = 0;
  /// A copy that goes its own way, in about a microsecond: keep one to return to after a rejected draft.
  virtual std::unique_ptr<ConstraintState> clone() const = 0;
};

/// Compiled once and immutable: any number of requests and threads may share it. `ReplyFormat` makes them.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// The state before the first generated token. It may outlive the constraint.
  virtual std::unique_ptr<ConstraintState> start() const = 0;
};

}  // namespace treadle
