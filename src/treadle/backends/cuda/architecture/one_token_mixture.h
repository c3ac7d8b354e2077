// What the host tells the kernel that takes one token through a router and its experts.
#pragma once

#include "treadle/backends/cuda/architecture/grouped_product.h"

namespace treadle::cuda {

inline constexpr int mixture_warps = 8;  // of a block, that multiply

struct OneTokenMixture {
  RouterProduct router;
  RouteSource routes;
  GroupedProduct gated;
  GroupedProduct down;
  uint32_t* mailbox = nullptr;  // `mailbox_words` of them, which begin as zeros and belong to this mixture
  Fault lost;

  // The launch fills these.
  int workers = 0;  // blocks
  int stages = 0;   // of a block's ring
  int stage_bytes = 0;

  /// Of a gate's and an up tile, in all choices.
  constexpr int pairs() const { return routes.chosen * gated.rows / tile_rows; }
  constexpr int down_columns() const { return routes.chosen * down.columns; }
};

/// These two read only sizes and formats.
bool can_mix_one_token(const OneTokenMixture& mixture, const Properties& device);
int64_t mailbox_words(const OneTokenMixture& mixture);

void mix_one_token(OneTokenMixture mixture, const Stream& stream);

}  // namespace treadle::cuda
