// What the attention kernels are given, and how the host starts each of them.
//
// A row is one query head of one token. The rows of a sequence that share a KV head are numbered token by token and cut
// into tiles, and a block takes a tile, so that it reads the cache once for all of them. Scores are kept in units of
// log 2.
#pragma once

#include <array>
#include <climits>

#include "treadle/backends/cuda/cache/pool.h"
#include "treadle/backends/cuda/position/rotation.h"

namespace treadle::cuda {

inline constexpr float log2_e = 1.4426950408889634f;
inline constexpr int no_window = 1 << 30;

/// f32 [tokens, heads, width], and the RMS norm that each head still needs.
struct Heads {
  const float* data = nullptr;
  const float* norm_weight = nullptr;  // null for none
  float epsilon = 0;
};

/// Evenly spaced pieces of a matrix that a later product reads, for idle blocks to fetch into L2. Every warp of that
/// product then finds as much of its share there.
struct Lookahead {
  static constexpr int piece_bytes = 2048;

  const char* data = nullptr;
  int pieces = 0;  // for each warp of the grid
  int stride = 0;
};

/// The work before attention, where the decode kernel does that too.
struct NewTokens {
  Heads key;  // its data is null where the cache already holds the batch
  Heads value;
  Rotation rotation;
  Slots slots;
  Fault gap;
  /// Whether all but the query, the key and the value may be read before the previous kernel ends.
  bool settled = false;
  std::array<Lookahead, 2> ahead;
};

struct AttentionProblem {
  Heads query;
  float* result = nullptr;
  Pool keys;
  Pool values;  // the keys again, for a latent cache
  int value_width = 0;
  int group = 0;  // query heads for each KV head

  const int* positions = nullptr;
  const int* starts = nullptr;
  const int* pages = nullptr;
  int tokens = 0;
  int sequences = 0;
  int table_width = 0;
  /// A kernel leaves sequences with fewer or more tokens to another.
  int fewest_tokens = 1;
  int most_tokens = INT_MAX;

  float scale = 1;     // in units of log 2
  float soft_cap = 0;  // likewise
  int window = no_window;
  bool causal = true;
  const float* sinks = nullptr;
  const float* slopes = nullptr;

  Fault bad_start, bad_position, bad_page;
};

/// The widths that a tensor-core kernel is compiled for. Narrower heads are padded with zeros, and wider values are cut
/// into slices, each with its own blocks.
struct TileWidths {
  int key = 0;
  int value = 0;

  /// 16 bytes of padding keep the eight rows of a matrix in different banks.
  constexpr int key_stride() const { return key + 8; }
  constexpr int value_stride() const { return value + 8; }
  /// Of a key and its value, in f16.
  constexpr int pair_bytes() const { return 2 * (key_stride() + value_stride()); }
};

inline constexpr TileWidths tile_widths[] = {{64, 64}, {128, 128}, {256, 256}, {576, 256}};
constexpr int slices_of(int value_width, int tile_width) {
  return tile_width < 256 ? 1 : divide_up(value_width, tile_width);
}
/// Of the matrices that one instruction multiplies: so many rows, keys, and values of a head.
inline constexpr int mma_side = 16;

/// The bytes that a warp or a block leaves of a part of the keys: for each row its values, its top score and its total
/// weight.
constexpr int64_t partial_bytes(const TileWidths& widths) { return int64_t{4} * mma_side * widths.value_stride(); }

/// The keys that a row sees, and where it stands.
struct alignas(16) Row {
  int first_key;
  int last_key;
  int position;
  int index;  // token * heads + head
};

/// For sequences with few rows. The warps of a block take turns at the keys, and a long sequence takes several blocks.
struct DecodePlan {
  static constexpr int most_staged_tokens = 16;
  static constexpr int widest_new_key = 256;
  /// As many as fit the 99 KiB of shared memory that every card has.
  static constexpr int warps(int key_width) { return key_width <= 128 ? 8 : key_width <= 256 ? 4 : 3; }

  TileWidths widths;
  /// Whether to take the instance for the cache's own format, which heads of 64 or 128 have.
  bool whole_heads = false;
  int staged_tokens = 0;  // the new keys that shared memory has room for
  int columns = 0;        // KV heads times slices
  int row_tiles = 0;      // at most
  /// A share is a tile of rows and a range of keys, and has a block for each column.
  int shares = 0;
  int split_keys = 0;            // the fewest that are worth a block
  float* partials = nullptr;     // [shares, columns]
  unsigned* arrivals = nullptr;  // likewise

  constexpr int shared_bytes() const {
    return mma_side * (static_cast<int>(sizeof(Row)) + 2 * widths.key_stride()) +
           (warps(widths.key) * mma_side + staged_tokens) * widths.pair_bytes();
  }
};

/// For sequences with many rows. Each warp of a block has its own rows, and they walk the keys together.
struct PromptPlan {
  static constexpr int warps = 4;
  static constexpr int keys = warps * mma_side;  // at a time

  TileWidths widths;
  int rows = 0;       // of a block: 64, or 128 for widths up to 128
  int row_tiles = 0;  // at most

  constexpr int shared_bytes() const {
    return rows * (static_cast<int>(sizeof(Row)) + 2 * widths.key_stride()) + keys * widths.pair_bytes();
  }
};

/// For any sequences, in one arithmetic. Its blocks are those of a prompt.
struct OrderedPlan {
  /// The first eight spans have so many keys. Then four more double the length, so that even a long context has few.
  static constexpr int span_keys = 256;
  static constexpr int span_of(unsigned key) {
    int doublings = 0;
    while (key / span_keys >> doublings >= 8) ++doublings;
    return 4 * doublings + static_cast<int>(key / span_keys >> doublings);
  }
  static constexpr int start_of(int span) { return (span < 8 ? span : (4 + span % 4) << (span / 4 - 1)) * span_keys; }

  TileWidths widths;
  int teams = 0;                 // the most tiles of rows, times KV heads, times slices
  int splits = 1;                // the most blocks in a team
  int spans = 0;                 // of the longest sequence that the page table allows
  float* partials = nullptr;     // [teams, spans]
  unsigned* arrivals = nullptr;  // [teams]

  /// A team of several blocks has rows for one warp.
  constexpr int tile_rows() const { return splits > 1 ? mma_side : PromptPlan::warps * mma_side; }
  constexpr int shared_bytes() const { return PromptPlan{widths, PromptPlan::warps * mma_side}.shared_bytes(); }
};

void launch_ordered_attention(const AttentionProblem& problem, const OrderedPlan& plan, const Stream& stream);
void launch_decode_attention(const AttentionProblem& problem, const NewTokens& fresh, const DecodePlan& plan,
                             const Stream& stream);
void launch_prompt_attention(const AttentionProblem& problem, const PromptPlan& plan, const Stream& stream);
/// In f32 throughout and for any widths, but slow: a warp for each row.
void launch_exact_attention(const AttentionProblem& problem, int row_tiles, const Stream& stream);
inline constexpr int exact_tile_rows = 4;

}  // namespace treadle::cuda
