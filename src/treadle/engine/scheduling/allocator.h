#pragma once

#include "treadle/engine/scheduling/prefix_cache.h"
#include "treadle/engine/scheduling/sequence.h"

namespace treadle {

/// Gives sequences their pages, window pages and state slots, from the pools and the prefix cache.
class Allocator {
 public:
  explicit Allocator(const Capacity& capacity);

  const Capacity& capacity() const { return capacity_; }
  const Pools& pools() const { return pools_; }

  /// How much of the sequence is cached. It is valid until a page is taken.
  PrefixCache::Match find(const Sequence& sequence);
  /// Whether its first chunk of up to `chunk_tokens` would fit, and all its tokens beside `promised_pages`.
  bool can_start(const Sequence& sequence, const PrefixCache::Match& match, int64_t chunk_tokens,
                 int64_t promised_pages) const;
  void start(Sequence& sequence, PrefixCache::Match match, std::vector<PageCopy>& copies);

  /// Gives back the window pages that no further token can see.
  void slide_window(Sequence& sequence);
  /// Makes room up to `end` and counts those tokens as computed, or changes nothing and returns false.
  bool grow(Sequence& sequence, int64_t end);
  /// The same for one more token, which `rewind` can take back.
  bool grow_tentatively(Chunk& chunk);
  /// Finds slots, while there are any, for the checkpoints within a chunk.
  void add_checkpoints(const Chunk& chunk);

  /// Forgets all but the first `count` computed tokens. The others must be tentative.
  void rewind(Sequence& sequence, int64_t count);
  /// Notes that the first `count` tokens are final and sound. Those of a prompt are cached at once.
  void settle(Sequence& sequence, int64_t count);
  /// Takes back all that the sequence holds, after caching what is sound if `keep` allows.
  void release(Sequence& sequence, bool keep);

 private:
  bool has_pages(const Sequence& sequence, int64_t end) const;
  void add_pages(Sequence& sequence, int64_t end);
  void publish(const Sequence& sequence, int64_t count, bool with_last_state);

  Capacity capacity_;
  Pools pools_;
  PrefixCache cache_;
};

}  // namespace treadle
