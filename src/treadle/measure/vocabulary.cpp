#include "treadle/measure/vocabulary.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/text_config.h"

namespace treadle {

void check_same_vocabulary(const LoadedModel& model, const LoadedModel& reference, std::span<const TokenId> ids) {
  if (model.model->vocabulary() != reference.model->vocabulary()) {
    fail(ErrorKind::invalid_argument, "{} has a vocabulary of {}, but the reference {} has {}. They must be the same.",
         model.name, with_commas(model.model->vocabulary()), reference.name,
         with_commas(reference.model->vocabulary()));
  }
  const std::optional<Tokenizer>& ours = model.text->tokenizer;
  const std::optional<Tokenizer>& theirs = reference.text->tokenizer;
  if (!ours || !theirs) return;
  for (const TokenId id : ids) {
    if (id >= std::min(ours->size(), theirs->size()) || ours->piece(id) == theirs->piece(id)) continue;
    fail(ErrorKind::invalid_argument,
         R"(Token {} is "{}" in {}, but "{}" in the reference {}. They need one tokenizer.)", id, ours->piece(id),
         model.name, theirs->piece(id), reference.name);
  }
}

}  // namespace treadle
