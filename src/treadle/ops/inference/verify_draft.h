#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

struct Draft {
  Tensor tokens;         // i32 [batch, K]; ids even past a draft's length
  Tensor lengths;        // i32 [batch], from 0 to K
  Tensor probabilities;  // f32 [batch, K, vocabulary]: q, from which each token was really drawn
};

struct Verdict {
  Tensor accepted;  // i32 [batch]: how many tokens of the draft stand
  Tensor token;     // i32 [batch]: the one that follows them
};

/// Rejection sampling, after which the tokens follow the target's distributions p (f32 [batch, K + 1, vocabulary]).
/// Token i is accepted while u < min(1, p / q). At the first rejection a token is drawn from max(0, p - q), or from p
/// where that sums to nothing; if all pass, it is drawn from the row of p that follows the draft.
///
/// `positions` (i32 [batch]) are those of each draft's first token. The draws for position n come from `philox` under
/// `keys` (i32 [batch, 2]) with the counter (n, 1, 0, 0): the first is u, and the second draws a token as `sample`
/// does. Op "verify_draft": inputs (tokens, lengths, q, p, keys, positions).
Verdict verify_draft(const Draft& draft, const Tensor& p, const Tensor& keys, const Tensor& positions);

}  // namespace treadle
