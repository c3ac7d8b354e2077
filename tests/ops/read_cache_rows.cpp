// Reading a pool back as plain values, and the check that an op from outside the tree writes.
#include <gtest/gtest.h>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/backends/cpu/cache/read_page.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/format.h"
#include "treadle/ops/cache/read_cache.h"
#include "treadle/ops/require.h"

namespace treadle::testing {
namespace {

constexpr int64_t pool_pages = 5, kv_heads = 3, slots = pool_pages * page_tokens;

/// `written` is [slots, kv_heads, width], and was stored in that order.
Array read_in_float64(const Array& written, const Array& pages, DType dtype) {
  const Array rounded = array_of(written.shape, written.values, dtype);
  const int64_t width = written.size(2), length = pages.size(1) * page_tokens;
  return reference::generate({pages.size(0), kv_heads, length, width}, DType::f32, [&](int64_t i) {
    const int64_t position = i / width % length, head = i / (width * length) % kv_heads;
    const int64_t row = i / (width * length * kv_heads);
    const auto page = static_cast<int64_t>(pages[row * pages.size(1) + position / page_tokens]);
    return rounded[((page * page_tokens + position % page_tokens) * kv_heads + head) * width + i % width];
  });
}

OP_TABLE(ReadCache) {
  const Array in_order = reference::generate({slots}, DType::i32, [](int64_t i) { return static_cast<double>(i); });
  for (const auto& [type, width] :
       {std::pair{DType::f32, 40}, {DType::f16, 24}, {DType::f16, 72}, {DType::q8_0, 64}, {DType::fp8, 128}}) {
    const DType dtype = type;
    for (const bool plain : {false, true}) {
      const Shape shape = {pool_pages, kv_heads, page_tokens, width};
      const auto pool = [&](Placement placement) {
        return plain ? random.uniform(shape, 0, 0, dtype)
                     : Array{.shape = shape, .dtype = dtype, .placement = placement};
      };
      rows.push_back({.op = "read_cache",
                      .label = formatted("{}, {} wide, plain {}", name(dtype), width, plain),
                      .inputs = {random.uniform({slots, kv_heads, width}), random.uniform({slots, kv_heads, width}),
                                 array_of({slots}, in_order.values, DType::i32), pool(Placement::keys),
                                 pool(Placement::values), array_of({2, 3}, {4, 0, 2, 1, 4, 3}, DType::i32)},
                      .call = [](const Tensors& in) -> Tensors {
                        write_cache(in[0], in[1], in[2], {in[3], in[4]});
                        return {read_cache(in[3], in[5]), read_cache(in[4], in[5])};
                      },
                      .reference = [=](const Arrays& in) -> Arrays {
                        return {read_in_float64(in[0], in[5], dtype), read_in_float64(in[1], in[5], dtype)};
                      },
                      .tolerance = 1e-7,
                      .gpu_tolerance = 1e-3});
    }
  }
}

TEST(ReadPage, RefusesWhatIsOutsideThePool) {
  const auto backend = cpu::make_backend({.threads = 1});
  const Tensor pool = backend->allocate_cache({{2, 1, page_tokens, 8}, DType::f16}, Layout::keys);
  std::vector<float> values(page_tokens * 8);
  EXPECT_NO_THROW(cpu::read_page(pool, 1, 0, values));
  EXPECT_THROW(cpu::read_page(pool, 2, 0, values), Error);
  EXPECT_THROW(cpu::read_page(pool, -1, 0, values), Error);
  EXPECT_THROW(cpu::read_page(pool, 0, 1, values), Error);
  EXPECT_THROW(cpu::read_page(pool, 0, 0, std::span(values).first(8)), Error);
}

TEST(Require, NamesTheOpAndSpellsEveryPart) {
  const Op op{.name = "blend"};
  const Tensor x = Tensor::on_host({{2, 3}});
  EXPECT_NO_THROW(require({.op = &op}, true, "never said"));
  try {
    require({.op = &op}, false, "x is ", x, ", not ", Shape{4}, " or ", 1.5, ".");
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "blend: x is f32 [2, 3], not [4] or 1.5.");
    EXPECT_EQ(error.kind(), ErrorKind::invalid_argument);
  }
}

}  // namespace
}  // namespace treadle::testing
