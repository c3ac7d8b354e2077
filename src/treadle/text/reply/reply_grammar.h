#pragma once

#include "treadle/text/grammar/grammar.h"
#include "treadle/text/reply/dialect.h"

namespace treadle::replies {

/// The replies that the options allow: free reasoning, and then content or calls.
grammar::Grammar reply_grammar(const Dialect& dialect, const ReplyOptions& options, Opening opening);

/// Adds to a constraint of that grammar: once reasoning has `most` tokens, only its closing marker may come.
std::shared_ptr<const Constraint> cap_reasoning(std::shared_ptr<const Constraint> constraint,
                                                std::shared_ptr<const Dialect> dialect, Opening opening, int64_t most);

}  // namespace treadle::replies
