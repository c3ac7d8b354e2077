// The ops "rope", "write_cache" and "rope_write_cache", which are one shader, and "read_cache".
#include "treadle/backends/webgpu/kernels/cache.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/ops/position/rope.h"

namespace treadle::webgpu {
namespace {

static_assert(page_tokens == 32, "The shaders count on it.");

struct Parts {
  Tensor x[3];  // a query, a key and a value
  Tensor positions;
  Tensor frequencies;
  RopeAttributes rope;
  Tensor slots;
  KvPages cache;
  Tensor y;
};

void add_piece(Kernel& kernel, const Parts& parts, const CachePiece& piece) {
  Dispatch write("rope_write_cache");
  int64_t tokens = 0;
  int64_t token_quads = 0;
  for (int i = 0; i < 3; ++i) {
    const Tensor& x = parts.x[i];
    const bool counts = x.defined() && (i > 0 || piece.first == 0);
    const Shape shape = counts ? x.shape() : Shape(3);
    const Shape strides = counts ? x.strides() : Shape(3);
    write.tensor(formatted("x{}", i), x)
        .number(formatted("heads{}", i), shape[1])
        .number(formatted("width{}", i), shape[2])
        .number(formatted("token_step{}", i), strides[0])
        .number(formatted("head_step{}", i), strides[1]);
    tokens = std::max(tokens, shape[0]);
    token_quads += shape[1] * divide_up(shape[2], 4);
  }
  const Tensor& keys = parts.cache.keys;
  piece.bind(write, 0, keys, "atomic<u32>");
  piece.bind(write, 1, parts.cache.values, "atomic<u32>");
  kernel.add(write.constant("Q8", keys.dtype() == DType::q8_0)
                 .tensor("positions", parts.positions, "i32")
                 .tensor("frequencies", parts.frequencies)
                 .tensor("slots", parts.slots, "i32")
                 .tensor("y", parts.y)
                 .number("pairs", parts.frequencies.defined() ? parts.frequencies.count() : 0)
                 .number("interleaved", parts.rope.interleaved)
                 .real("scale", parts.rope.scale)
                 .number("halves", keys.dtype() == DType::f16)
                 .number("pages", keys.defined() ? keys.size(0) : 0)
                 .number("kv_heads", keys.defined() ? keys.size(1) : 0)
                 .number("first", piece.first)
                 .number("held", piece.pages)
                 .number("tokens", tokens)
                 .number("token_quads", token_quads)
                 .fault("outside", slot_outside)
                 .threads(tokens * token_quads));
}

bool add_parts(Kernel& kernel, Parts parts) {
  const bool writes = parts.cache.keys.defined();
  if (writes && !is_repacked(parts.cache)) return false;
  for (Tensor& x : parts.x) {
    if (x.defined() && x.strides()[2] != 1) x = kernel.dense(x);
  }
  for (Tensor* x : {&parts.positions, &parts.frequencies, &parts.slots}) *x = kernel.dense(*x);
  for (const CachePiece& piece : writes ? pieces_of(parts.cache, kernel.properties()) : std::vector<CachePiece>(1)) {
    add_piece(kernel, parts, piece);
  }
  return true;
}

}  // namespace

PoolLayout::PoolLayout(const TensorSpec& spec)
    : quads(divide_up(spec.shape.at(3), 4)),
      quad_bytes(spec.dtype == DType::q8_0 ? 4 : byte_size(spec.dtype, 4)),
      slab(page_tokens * quads + (spec.dtype == DType::q8_0 ? 2 * quads : 0)),
      page_bytes(spec.shape[1] * slab * quad_bytes) {
  if (spec.dtype == DType::fp8) fail(ErrorKind::unsupported, "WebGPU has no fp8 cache. Use --kv-type q8_0.");
}

bool is_repacked(const KvPages& cache) {
  return cache.keys.layout() == Layout::keys && (!cache.values.defined() || cache.values.layout() == Layout::values);
}

void CachePiece::bind(Dispatch& dispatch, int index, const Tensor& pool, std::string_view type, bool read_only) const {
  const int64_t page_bytes = pool.defined() ? PoolLayout(pool).page_bytes : 0;
  dispatch
      .bind({.name = formatted("pool{}", index),
             .type = type,
             .tensor = pool,
             .offset = first * page_bytes,
             .bytes = pages * page_bytes,
             .read_only = read_only},
            type == "vec4f"           ? 16
            : type.starts_with("vec") ? 8
                                      : 4)
      .number(formatted("slab{}", index), pool.defined() ? PoolLayout(pool).slab : 0);
}

void CachePiece::bind_for_reading(Dispatch& dispatch, const std::vector<Tensor>& pools,
                                  const Properties& properties) const {
  const DType dtype = pools[0].dtype();
  const std::string_view halves = properties.f16 ? "vec4<f16>" : "vec2u";
  for (int i = 0; i < std::ssize(pools); ++i) {
    const int64_t quads = PoolLayout(pools[i]).quads;
    const bool is_transposed = pools[i].layout() == Layout::keys;
    bind(dispatch, i, pools[i], dtype == DType::f16 ? halves : dtype == DType::f32 ? "vec4f" : "u32", true);
    dispatch.number(formatted("place_step{}", i), is_transposed ? 1 : quads)
        .number(formatted("quad_step{}", i), is_transposed ? page_tokens : 1)
        .number(formatted("scales{}", i), page_tokens * quads);
  }
  dispatch.constant("POOLS", std::ssize(pools))
      .constant("Q8", dtype == DType::q8_0)
      .constant("PACKED_HALVES", dtype == DType::f16 && !properties.f16)
      .number("first", first)
      .number("held", pages)
      .number("pool_pages", pools[0].size(0))
      .number("kv_heads", pools[0].size(1));
}

std::vector<CachePiece> pieces_of(const KvPages& cache, const Properties& properties) {
  const int64_t pages = cache.keys.size(0);
  int64_t most = properties.rows_per_binding(pages, PoolLayout(cache.keys).page_bytes);
  if (cache.values.defined()) {
    most = std::min(most, properties.rows_per_binding(pages, PoolLayout(cache.values).page_bytes));
  }
  std::vector<CachePiece> pieces;
  for (int64_t first = 0; first < pages || pieces.empty(); first += most) {
    pieces.push_back({first, std::min(most, pages - first)});
  }
  return pieces;
}

bool read_cache_kernel(const Node& node, Kernel& kernel) {
  const Tensor& pool = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (pool.layout() != Layout::keys && pool.layout() != Layout::values) return false;
  const Tensor pages = kernel.dense(node.inputs[1]);
  const int64_t lines = y.size(0) * y.size(1) * y.size(2);
  for (const CachePiece& piece : pieces_of(KvPages{.keys = pool}, kernel.properties())) {
    Dispatch read("read_cache");
    piece.bind_for_reading(read, {pool}, kernel.properties());
    kernel.add(read.tensor("pages", pages)
                   .tensor("y", y)
                   .number("lines", lines)
                   .number("width", y.size(3))
                   .number("table_pages", pages.size(1))
                   .fault("bad_page", "read_cache: page {0} is outside a pool of {1}.")
                   .threads(lines * divide_up(y.size(3), 4)));
  }
  return true;
}

bool rope_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_parts(kernel, {.x = {in[0]},
                            .positions = in[1],
                            .frequencies = in[2],
                            .rope = node.get<RopeAttributes>(),
                            .y = node.outputs[0]});
}

bool write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_parts(kernel, {.x = {{}, in[0], in[1]}, .slots = in[2], .cache = {in[3], in[4]}});
}

bool rope_write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_parts(kernel, {.x = {in[0], in[1], in[2]},
                            .positions = in[3],
                            .frequencies = in[4],
                            .rope = node.get<RopeAttributes>(),
                            .slots = in[5],
                            .cache = {in[6], in[7]},
                            .y = node.outputs[0]});
}

}  // namespace treadle::webgpu
