// The table of vector routines that each instruction set exports. Their code is in simd/, which is compiled once for
// each set. It may use no inline function from outside that folder: the linker could keep its copy for every caller.
#pragma once

#include <cstddef>
#include <cstdint>

#include "treadle/ops/elementwise/activation.h"
#include "treadle/quant/block_format.h"

namespace treadle::cpu {

/// A product walks the shared dimension in chunks of this many values; the last may be shorter.
inline constexpr int chunk_values = 256;
inline constexpr int most_panel_rows = 32;

/// One token's chunk in the form that a family of weights multiplies.
struct FloatChunk {
  float values[chunk_values];
  float padding[16];  // keeps a tile's tokens in different cache sets
};

/// For formats with blocks of 32.
struct SmallBlockChunk {
  int8_t codes[chunk_values];
  float scales[8];
  float sums[8];  // of each block's rounded values
};

/// For formats with blocks of 256. The magnitudes of each 16 codes add up to at most 1,023, so that a group's sum of
/// products fits 16 bits.
struct alignas(64) SuperBlockChunk {
  int8_t codes[chunk_values];
  int32_t centering[16];  // -32 times the sum of each 16 codes, as the start of a running sum
  int16_t sums[8];        // of each 32 codes
  float scale;
};

/// Turns one token's values into chunks, `stride` bytes apart.
struct ChunkForm {
  size_t bytes;
  void (*prepare)(const float* values, int64_t width, std::byte* chunks, size_t stride);
};

/// One panel of a packed matrix times some tokens.
struct PanelProduct {
  const std::byte* panel;
  int64_t width;
  const quant::BlockFormat* format;  // null for floats
  const std::byte* chunks;           // of the first token; the other tokens follow each
  size_t chunk_stride;
  int tokens;
  float* sums;  // out: [tokens][panel rows], aligned to 64 bytes
  /// Optional: a panel of the same format, far from the first. One token reads both side by side, since two streams get
  /// more of the memory's bandwidth than one.
  const std::byte* second_panel = nullptr;
  float* second_sums = nullptr;
  bool continues = false;  // the sums hold those of the columns before `panel`
};

/// Which way of prefetching suits this processor; see simd/prefetch.h.
extern const bool staggers_prefetch;

struct Multiplier {
  const ChunkForm* form;
  void (*multiply)(const PanelProduct& product);
  int best_tokens;              // a multiple of this many tokens runs fastest
  const char* arithmetic;       // of fewer tokens than that
  const char* tile_arithmetic;  // of that many
};

/// What becomes of a panel's sums: out = activation(sums + bias) * (up_sums + up_bias) + residual. Null parts are
/// left out.
struct PanelResult {
  const float* sums;
  const float* bias;
  const Activation* activation;
  const float* up_sums;
  const float* up_bias;
  const float* residual;
  float* out;
  int64_t stride;  // of residual and out, from token to token
  int tokens;
  int rows;  // of the panel that exist
};

/// Attention merges spans of this many positions, aligned to position 0, in order.
inline constexpr int span_tokens = 256;
inline constexpr int most_span_rows = 64;

/// One KV head of one sequence, in the tiles of cache/kv_layout.h.
struct PagedHead {
  const std::byte* tiles;  // of page 0
  size_t page_stride;      // bytes
  int width;
  const int32_t* pages = nullptr;  // from the span's first
};

/// Some queries against one span of one KV head.
struct AttentionSpan {
  DType dtype;  // of the cache
  PagedHead keys;
  PagedHead values;
  int page_count;  // to the last that any row sees, also past this span
  int rows;
  const float* queries;   // [rows][key width], already scaled
  const int32_t* begins;  // [rows]: each row sees the keys from begin to end within the span, which may be none
  const int32_t* ends;
  float soft_cap;         // of the scores; 0 is none
  const float* slopes;    // [rows], or null: what a score loses for each position between the key and the query
  const int32_t* places;  // [rows]: each query's position, counted from the span's first
  float* maxima;          // out: [rows]
  float* totals;          // out: [rows], of exp(score - maximum)
  float* weighted;        // out: [rows][value width, padded to whole tiles], of exp(score - maximum) * value
};

// In architecture/recurrent_routines.h.
struct ConvolutionBlock;
struct HeadScan;

/// A loop of nothing but one kind of arithmetic.
struct Exercise {
  const char* name;
  double (*run)(int64_t rounds);  // returns how many operations it did
};

struct Routines {
  const char* name;
  int panel_rows;  // two vectors of them

  /// `format` is null for a float dtype. The result's members are null where there is no routine.
  Multiplier (*multiplier)(DType dtype, const quant::BlockFormat* format);
  void (*finish_panel)(const PanelResult& result);

  /// `bias` may be null.
  void (*normalize)(const float* x, const float* weight, const float* bias, int64_t width, float epsilon, bool centered,
                    float* out);
  /// `up` may be null.
  void (*activate)(Activation function, const float* x, const float* up, int64_t count, float* out);
  void (*to_f16)(const float* values, int64_t count, uint16_t* out);

  void (*attend)(const AttentionSpan& span);

  void (*convolve)(const ConvolutionBlock& block);
  /// S = decay * S + strength * outer(key, value); out = query S.
  void (*scan_selective)(const HeadScan& scan);
  /// The same with unit queries and keys, where what the state recalls for the key is first taken from the value.
  void (*scan_delta)(const HeadScan& scan);

  /// Reads memory as fast as it can, in `streams` interleaved parts. `size` is a multiple of 512 for each.
  void (*read_memory)(const std::byte* data, size_t size, int streams);
  Exercise exercises[3];  // those that the set lacks are null
};

}  // namespace treadle::cpu
