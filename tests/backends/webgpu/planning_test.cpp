// What the host decides for an adapter of given properties, so also for GPUs that are not here. No shader runs.
#include "ops/op_test.h"
#include "support/errors.h"
#include "treadle/backends/webgpu/kernels/few_plan.h"
#include "treadle/backends/webgpu/runtime/shader_source.h"
#include "treadle/backends/webgpu/webgpu_backend.h"
#include "treadle/core/recording.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/attention/write_and_attend.h"
#include "treadle/ops/index/argsort.h"

namespace treadle::testing {
namespace {

using Counts = std::vector<int64_t>;

class WebGpuPlan : public StandInTest {
 protected:
  /// For the op that `body` dispatches; null where it is left to its composite.
  std::unique_ptr<webgpu::Kernel> kernel_for(const std::function<void()>& body) {
    const Recording recording(*backend);
    body();
    return webgpu::find_kernel(recording.steps.back().node, *backend, adapter);
  }

  KvPages pools(int64_t heads, int64_t width, int64_t value_width, DType dtype = DType::f16) {
    return {backend->allocate_cache({{4, heads, page_tokens, width}, dtype}, Layout::keys),
            backend->allocate_cache({{4, heads, page_tokens, value_width}, dtype}, Layout::values)};
  }

  PagedSequences sequences(int64_t tokens, int64_t count, int64_t pages) {
    return {zeros({tokens}, DType::i32), zeros({count + 1}, DType::i32), zeros({count, pages}, DType::i32)};
  }

  /// Into how many parts attention cuts each head's keys, or 0 if it declines.
  int64_t parts_of(const std::function<void()>& body) {
    const auto kernel = kernel_for(body);
    return kernel == nullptr ? 0 : kernel->workspaces.empty() ? 1 : kernel->workspaces[0].size(2);
  }

  webgpu::Properties adapter{.binding_bytes = 1 << 30, .most_threads = 512, .f16 = true, .subgroups = true};
};

TEST_F(WebGpuPlan, ARowTakesItsFormatsBitsRoundedUpToAVector) {
  // Bytes of codes, of the groups' scales and of the blocks' factors, for 2,048 values.
  const std::pair<DType, int64_t> cases[] = {
      {DType::bf16, 4096},           {DType::q8_0, 2048 + 128},      {DType::q4_1, 1024 + 256},
      {DType::mxfp4, 1024 + 64},     {DType::q4_k, 1024 + 128 + 32}, {DType::q6_k, 1536 + 128 + 16},
      {DType::q3_k, 768 + 128 + 16}, {DType::int4, 1024 + 64 + 128}, {DType::nf4, 1024 + 128}};
  for (const auto& [dtype, bytes] : cases) EXPECT_EQ(webgpu::row_bytes(dtype, 2048), bytes) << name(dtype);
  EXPECT_EQ(webgpu::row_bytes(DType::q4_0, 32), 32);
  EXPECT_ERROR(webgpu::row_bytes(DType::i32, 32), "webgpu has no shaders for weights in i32");
}

TEST_F(WebGpuPlan, ALargeProductGetsWideWorkgroupsInWholeWaves) {
  const auto plan = [&](DType dtype, int64_t rows, int64_t width, bool gated = false, int64_t tokens = 1) {
    const webgpu::FewPlan made(adapter, Tensor::unplaced({{rows, width}, dtype}, *backend), {tokens, rows, gated});
    return Counts{made.threads, made.depth, made.chunks, made.slab_units, made.stages, made.tile_rows};
  };
  // A unit is 32 codes, or 16 bytes of floats. A chunk is 8 lanes times the depth, in units.
  EXPECT_EQ(plan(DType::q4_0, 4096, 4096), (Counts{512, 4, 4, 128, 2, 4096 / 128}));
  EXPECT_EQ(plan(DType::q4_0, 4096, 4096, false, 2), (Counts{512, 4, 4, 128, 2, 2 * 4096 / 128}));
  EXPECT_EQ(plan(DType::q4_0, 32768, 4096, true), (Counts{512, 4, 4, 128, 2, 32768 / 256}));
  EXPECT_EQ(plan(DType::q4_0, 128, 4096), (Counts{512, 4, 4, 128, 2, 32 / 4}));
  EXPECT_EQ(plan(DType::q4_0, 127, 4096), (Counts{256, 1, 16, 448, 1, 1}));
  EXPECT_EQ(plan(DType::q4_0, 4096, 16384), (Counts{512, 4, 8, 256, 4, 32})) << "Two even slabs.";
  EXPECT_EQ(plan(DType::f16, 4096, 4096), (Counts{512, 4, 16, 512, 2, 32}));
  adapter.most_threads = 256;
  EXPECT_EQ(plan(DType::q4_0, 4096, 14336), (Counts{256, 4, 14, 448, 7, 32}));
  adapter = {.most_threads = 1024};
  EXPECT_EQ(plan(DType::q4_0, 4096, 4096), (Counts{256, 1, 16, 128, 4, 4096 / 256}));
}

TEST_F(WebGpuPlan, KeysAreSplitUntilThereAre256Workgroups) {
  const auto parts = [&](const Shape& query, const KvPages& cache, int64_t count, int64_t pages) {
    return parts_of([&] { paged_attention(zeros(query), cache, sequences(query[0], count, pages), {}); });
  };
  EXPECT_EQ(parts({1, 4, 8}, pools(1, 8, 8), 1, 4), 1) << "A step takes 128 keys.";
  EXPECT_EQ(parts({1, 4, 8}, pools(1, 8, 8), 1, 5), 2);
  EXPECT_EQ(parts({1, 4, 8}, pools(1, 8, 8), 1, 99), 16);
  EXPECT_EQ(parts({2, 32, 8}, pools(8, 8, 8), 2, 99), 256 / ((2 + 2) * 8));
  EXPECT_EQ(parts({8, 32, 8}, pools(8, 8, 8), 1, 99), 256 / ((4 + 1) * 8));
  EXPECT_EQ(parts({1, 1, 640}, pools(1, 640, 512), 1, 1), 1);
  EXPECT_EQ(parts({1, 1, 644}, pools(1, 644, 512), 1, 1), 0);
  EXPECT_EQ(parts({1, 1, 640}, pools(1, 640, 516), 1, 1), 0);
}

TEST_F(WebGpuPlan, OneTokenWritesAndAttendsInOneShader) {
  const auto parts = [&](const KvPages& cache, int64_t heads, const PagedSequences& table, int64_t window = 0) {
    const int64_t tokens = table.positions.count();
    const auto of = [&](int64_t count, const Tensor& pool) { return zeros({tokens, count, pool.size(3)}); };
    return parts_of([&] {
      write_and_attend({.x = {of(heads, cache.keys), of(1, cache.keys), of(1, cache.values)},
                        .slots = table.positions,
                        .cache = cache,
                        .sequences = table,
                        .attention = {.window = window}});
    });
  };
  // A step takes 2,048 quads, and a key has at least 16.
  EXPECT_EQ(parts(pools(1, 8, 8), 1, sequences(1, 1, 12)), 3);
  EXPECT_EQ(parts(pools(1, 256, 256), 1, sequences(1, 1, 12)), 12);
  EXPECT_EQ(parts(pools(1, 256, 256), 1, sequences(1, 1, 12), 64), 2);
  EXPECT_EQ(parts(pools(1, 256, 256), 64, sequences(1, 1, 12)), 4);
  for (const KvPages& cache : {pools(1, 260, 260), pools(1, 6, 6), pools(1, 8, 4), pools(1, 8, 8, DType::f32)}) {
    EXPECT_EQ(parts(cache, 1, sequences(1, 1, 1)), 0);
  }
  EXPECT_EQ(parts(pools(1, 8, 8), 1, sequences(2, 1, 1)), 0);
  EXPECT_EQ(parts(pools(1, 8, 8), 1, sequences(1, 2, 1)), 0);
  adapter.binding_bytes = 1024;
  EXPECT_EQ(parts(pools(1, 8, 8), 1, sequences(1, 1, 1)), 0);
}

TEST_F(WebGpuPlan, KernelsDeclineWhatTheirShadersCannotHold) {
  const auto routes = [&](int64_t count) { return kernel_for([&] { route(zeros({1, count}), {}, {}); }) != nullptr; };
  EXPECT_TRUE(routes(1024));
  EXPECT_FALSE(routes(1025));
  const auto filters = [&](int64_t binding_bytes) {
    adapter.binding_bytes = binding_bytes;
    return kernel_for([&] { causal_convolution(zeros({3, 4}), {zeros({4, 2})}, zeros({8, 1, 4}), three_tokens()); }) !=
           nullptr;
  };
  EXPECT_TRUE(filters(128 + 256));
  EXPECT_FALSE(filters(127 + 256));
  const auto rounds = [&](int64_t count) { return kernel_for([&] { argsort(zeros({count})); })->dispatches().size(); };
  EXPECT_EQ(rounds(64), 1U);
  EXPECT_EQ(rounds(65), 2U);
}

TEST_F(WebGpuPlan, ADispatchCountsIn32Bits) {
  webgpu::Dispatch dispatch("copy");
  EXPECT_NO_THROW(dispatch.number("most", UINT32_MAX).groups(UINT32_MAX / 64));
  for (const int64_t value : {int64_t{-1}, int64_t{1} << 32}) {
    EXPECT_ERROR(dispatch.number("count", value), "count of the shader copy is", "32 bits do not hold");
  }
  EXPECT_ERROR(dispatch.groups(UINT32_MAX / 64 + 1), "the shader copy gets too many values");
  const auto walk = [](size_t rank, int64_t stride) {
    webgpu::Dispatch("copy").walk(Shape(rank, 2), {Shape(rank, stride)});
  };
  EXPECT_NO_THROW(walk(8, 1));
  EXPECT_NO_THROW(walk(9, 0)) << "These dimensions join.";
  EXPECT_ERROR(walk(9, 1), "more than 8 strided dimensions");

  adapter.binding_bytes = 64;
  webgpu::Kernel kernel(*backend, adapter);
  const Tensor x = zeros({17});
  kernel.add(webgpu::Dispatch("copy").tensor("x", x.slice(0, 0, 16)).groups(1));
  EXPECT_ERROR(kernel.add(webgpu::Dispatch("copy").tensor("x", x.slice(0, 1, 17)).groups(1)), "binds at most");
  EXPECT_EQ(kernel.dense(x.slice(0, 4, 8), 16).storage(), x.storage());
  EXPECT_NE(kernel.dense(x.slice(0, 1, 5), 16).storage(), x.storage());
}

TEST_F(WebGpuPlan, AShaderOrAConstantThatIsMissingIsNamed) {
  EXPECT_ERROR(webgpu::shader_source("oracle", {{"CUTS_LOOPS", 0}}), "there is no shader oracle");
  EXPECT_ERROR(webgpu::shader_source("matmul", {}), "which its kernel does not give");
  EXPECT_ERROR(webgpu::lose_device(*backend), "stand-in is not webgpu");
}

}  // namespace
}  // namespace treadle::testing
