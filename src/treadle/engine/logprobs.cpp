#include "treadle/engine/logprobs.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace treadle {

Logprobs logprobs_of(std::span<const float> logits, TokenId chosen, int32_t top, int64_t vocabulary) {
  const float greatest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - greatest);
  const double offset = greatest + std::log(total);

  Logprobs result = {.chosen = {chosen, static_cast<float>(logits[chosen] - offset)}};
  std::vector<TokenLogprob>& best = result.top;  // holds logits until the end
  for (TokenId id = 0; id < vocabulary && top > 0; ++id) {
    if (std::ssize(best) == top && logits[id] <= best.back().logprob) continue;
    if (std::ssize(best) == top) best.pop_back();
    best.insert(std::ranges::upper_bound(best, logits[id], std::greater(), &TokenLogprob::logprob), {id, logits[id]});
  }
  for (TokenLogprob& entry : best) entry.logprob = static_cast<float>(entry.logprob - offset);
  return result;
}

}  // namespace treadle
