#pragma once

#include <memory>

#include "treadle/text/constraint.h"
#include "treadle/text/grammar/token_index.h"

namespace treadle::grammar {

/// Allows the tokens after which the output can still become one of the grammar's. A grammar without any is an error.
std::shared_ptr<const Constraint> grammar_constraint(Grammar grammar, std::shared_ptr<const TokenIndex> index);

}  // namespace treadle::grammar
