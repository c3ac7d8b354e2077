#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/grammar/token_index.h"
#include "treadle/text/reply/reply_grammar.h"

namespace treadle::replies {
namespace {

struct Cap {
  std::shared_ptr<const Constraint> inner;
  std::shared_ptr<const Dialect> dialect;
  std::vector<TokenId> closing;
  Opening opening = Opening::undecided;
  int64_t most = 0;
};

class CappedState final : public ConstraintState {
 public:
  explicit CappedState(std::shared_ptr<const Cap> cap)
      : cap_(std::move(cap)), inner_(cap_->inner->start()), phase_(cap_->opening) {}
  CappedState(const CappedState& other)
      : cap_(other.cap_),
        inner_(other.inner_->clone()),
        phase_(other.phase_),
        tail_(other.tail_),
        count_(other.count_) {}

  void fill_mask(std::span<uint32_t> mask) override {
    inner_->fill_mask(mask);
    if (!is_closing()) return;
    std::ranges::fill(mask, 0);
    grammar::allow(mask, forced());
  }

  void accept(TokenId id) override {
    if (is_closing() && id != forced())
      fail(ErrorKind::invalid_argument, "The constraint does not allow token {} here: reasoning must end.", id);
    inner_->accept(id);
    if (phase_ == Opening::answer) return;
    if (phase_ == Opening::reasoning) ++count_;
    const std::string_view piece = cap_->dialect->tokenizer.piece(id);
    for (const char byte : cap_->dialect->is_marker(id) ? grammar::control_bytes(piece) : std::string(piece))
      read(byte);
  }

  bool may_end() const override { return !is_closing() && inner_->may_end(); }
  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<CappedState>(*this); }

 private:
  bool is_closing() const {
    return phase_ == Opening::reasoning && count_ >= cap_->most && count_ - cap_->most < std::ssize(cap_->closing);
  }
  TokenId forced() const { return cap_->closing[count_ - cap_->most]; }

  void read(char byte) {
    const Dialect& dialect = *cap_->dialect;
    if (phase_ == Opening::undecided && tail_.empty() && is_space(byte)) return;
    tail_ += byte;
    if (phase_ == Opening::reasoning) {
      if (tail_.ends_with(dialect.reasoning_close)) phase_ = Opening::answer;
      if (tail_.size() > dialect.reasoning_close.size()) tail_.erase(0, 1);
    } else if (phase_ == Opening::undecided && tail_ == dialect.reasoning_open) {
      phase_ = Opening::reasoning;
      tail_.clear();
    } else if (!dialect.reasoning_open.starts_with(tail_)) {
      phase_ = Opening::answer;
    }
  }

  std::shared_ptr<const Cap> cap_;
  std::unique_ptr<ConstraintState> inner_;
  Opening phase_;
  std::string tail_;   // the last bytes, in which to find a marker
  int64_t count_ = 0;  // tokens since reasoning began
};

class CappedConstraint final : public Constraint {
 public:
  explicit CappedConstraint(Cap cap) : cap_(std::make_shared<const Cap>(std::move(cap))) {}

  std::unique_ptr<ConstraintState> start() const override { return std::make_unique<CappedState>(cap_); }

 private:
  std::shared_ptr<const Cap> cap_;
};

}  // namespace

std::shared_ptr<const Constraint> cap_reasoning(std::shared_ptr<const Constraint> constraint,
                                                std::shared_ptr<const Dialect> dialect, Opening opening, int64_t most) {
  std::vector<TokenId> closing = dialect->tokenizer.encode(unmarked(dialect->reasoning_close), {.add_special = false});
  return std::make_shared<const CappedConstraint>(
      Cap{std::move(constraint), std::move(dialect), std::move(closing), opening, most});
}

}  // namespace treadle::replies
