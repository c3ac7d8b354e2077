// Cache pools. Each head of each page is a slab of quads: four values, as 16, 8 or 4 bytes. Keys lie as [quad, place],
// since a thread scores one key, and values as [place, quad]. A q8_0 slab ends in its f16 scales, as [block, place].
#pragma once

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/ops/cache/write_cache.h"

namespace treadle::webgpu {

inline constexpr const char* slot_outside = "write_cache: slot {0} is outside a pool of {1}.";

struct PoolLayout {
  explicit PoolLayout(const TensorSpec& spec);
  explicit PoolLayout(const Tensor& pool) : PoolLayout(TensorSpec{pool.shape(), pool.dtype()}) {}

  int64_t quads;       // of one key or value
  int64_t quad_bytes;  // the unit of `slab`
  int64_t slab;
  int64_t page_bytes;
};

/// Whether both pools come from `allocate_cache`.
bool is_repacked(const KvPages& cache);

/// The pages of both pools that one dispatch can bind.
struct CachePiece {
  int64_t first = 0;
  int64_t pages = 0;

  /// As poolINDEX, with p.slabINDEX.
  void bind(Dispatch& dispatch, int index, const Tensor& pool, std::string_view type, bool read_only = false) const;
  /// Gives pools.wgsl what it reads, and the shader p.first, p.held, p.pool_pages and p.kv_heads.
  void bind_for_reading(Dispatch& dispatch, const std::vector<Tensor>& pools, const Properties& properties) const;
};

std::vector<CachePiece> pieces_of(const KvPages& cache, const Properties& properties);

}  // namespace treadle::webgpu
