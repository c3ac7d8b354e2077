#pragma once

#include <functional>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/text/tokenizer/marked_text.h"

namespace treadle::tokenization {

/// Rewrites text before it is split into words.
class Normalizer {
 public:
  using Step = std::function<MarkedText(const MarkedText&)>;

  /// From the "normalizer" of tokenizer.json; null changes nothing.
  explicit Normalizer(const Json* description);

  MarkedText apply(MarkedText text) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace treadle::tokenization
