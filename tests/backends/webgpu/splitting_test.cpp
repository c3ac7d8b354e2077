// Weights and caches that are larger than a binding, against the CPU.
#include <cmath>

#include "support/forward.h"
#include "support/webgpu.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/ops/architecture/grouped_linear.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/projection.h"
#include "treadle/ops/shape/constant.h"

namespace treadle::testing {
namespace {

using Floats = std::vector<float>;
using Integers = std::vector<int32_t>;

Floats noise(int64_t count, float seed) {
  Floats values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = std::sin(seed * static_cast<float>(i * i % 10'007));
  return values;
}

Tensor noise(const Shape& shape, float seed, Backend& backend) {
  return Tensor::from(noise(element_count(shape), seed), shape, backend);
}

Tensor integers(const Integers& values, Backend& backend) {
  return Tensor::from(values, {std::ssize(values)}, backend);
}

Tensor matrix(int64_t rows, DType dtype, float seed, Backend& backend) {
  const Tensor source = Tensor::on_host({{rows, 96}});
  source.write(noise(source.count(), seed));
  return backend.load_weight(source, {.use = WeightUse::matrix, .quantize = dtype});
}

/// `compute` gives the same on the CPU and on an adapter that binds so many bytes.
void expect_alike(uint64_t binding_limit, double tolerance,
                  const std::function<std::vector<Floats>(Backend&)>& compute) {
  const std::vector<Floats> expected = compute(*cpu::make_backend({.threads = 1}));
  const std::vector<Floats> split = compute(*webgpu::make_backend({.threads = 1, .binding_limit = binding_limit}));
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_LT(worst_error(split[i], expected[i], split[i].size()), tolerance) << i;
}

std::vector<Floats> use_weights(DType dtype, Backend& backend) {
  constexpr int64_t rows = 609;
  const Tensor gate = matrix(rows, dtype, 1, backend);
  const Tensor up = matrix(rows, dtype, 2, backend);
  const Tensor bias = noise({rows}, 3, backend);
  std::vector<Tensor> results = {
      embedding(gate, integers({608, 0, 255, 256, 64}, backend)),
      grouped_linear(noise({4, 96}, 4, backend), integers({2, 0, 1, 2}, backend), {up, bias}, 3)};
  results.push_back(grouped_linear(noise({29, 96}, 7, backend), remainder(arange(29, backend), 3), {up, bias}, 3));
  results.push_back(linear_input_gradient(noise({5, rows}, 8, backend), up, noise({5, 96}, 9, backend)));
  for (const int64_t tokens : {3, 21}) {  // the results of the second outgrow a binding too
    const Tensor x = noise({tokens, 96}, 5, backend);
    for (const Tensor& y : project({.x = x, .matrices = {{gate, bias}, {up}}})) results.push_back(y);
    results.push_back(project({.x = x,
                               .matrices = {{gate}, {up, bias}},
                               .activation = Activation::silu,
                               .residual = noise({tokens, rows}, 6, backend)})[0]);
  }
  std::vector<Floats> values;
  for (const Tensor& result : results) values.push_back(result.read<float>());
  return values;
}

TEST(WebGpuSplitting, MultipliesAndGathersWeightsInPieces) {
  NEEDS_WEBGPU();
  expect_alike(32 << 10, 1e-5, [](Backend& backend) { return use_weights(DType::f32, backend); });
  expect_alike(32 << 10, 2e-2, [](Backend& backend) { return use_weights(DType::q8_0, backend); });
}

/// A sequence gets a page at a time, far apart. One program writes each, and attends, while the pools grow.
std::vector<Floats> use_cache(Backend& backend) {
  const KvPages cache = {backend.allocate_cache({{400, 2, page_tokens, 64}}, Layout::keys),
                         backend.allocate_cache({{400, 2, page_tokens, 24}}, Layout::values)};
  const auto commit = [&](int64_t pages) {
    for (const Tensor& pool : {cache.keys, cache.values})
      pool.storage()->buffer->commit(pool.storage()->size / 400 * pages);
  };
  commit(1);
  const uint64_t first_peak = backend.peak_memory();
  const Integers pages = {3, 100, 70, 399, 200};
  const Tensor slots = Tensor::zeros({{page_tokens}, DType::i32}, backend);
  const Tensor position = Tensor::zeros({{1}, DType::i32}, backend);
  const PagedSequences sequences = {position, integers({0, 1}, backend), integers(pages, backend).unsqueeze(0)};
  const Tensor key = noise({page_tokens, 2, 64}, 1, backend);
  const Tensor value = noise({page_tokens, 2, 24}, 2, backend);
  const Tensor query = noise({1, 4, 64}, 3, backend);
  const HeadTerms terms = {.sinks = noise({4}, 4, backend)};
  Program step = Program::capture(backend, [&] {
    write_cache(key, value, slots, cache);
    return std::vector{paged_attention(query, cache, sequences, {.scale = 0.2F}, terms)};
  });
  std::vector<Floats> results;
  for (int32_t index = 0; index < std::ssize(pages); ++index) {
    commit(pages[index] + 1);
    Integers places(page_tokens);
    std::iota(places.begin(), places.end(), pages[index] * page_tokens);
    slots.write(places);
    position.write(Integers{32 * index + 31});
    key.write(noise(key.count(), 1.5F + static_cast<float>(index)));
    value.write(noise(value.count(), 9.5F + static_cast<float>(index)));
    step.run();
    results.push_back(step.outputs()[0].read<float>());
  }
  EXPECT_LE(3 * first_peak, backend.peak_memory());
  return results;
}

TEST(WebGpuSplitting, AttendsToACacheInPiecesThatGrow) {
  NEEDS_WEBGPU();
  expect_alike(3 << 20, 1e-5, use_cache);
}

TEST(WebGpuSplitting, MovesRowsBetweenPieces) {
  NEEDS_WEBGPU();
  expect_alike(32 << 10, 1e-9, [](Backend& backend) {
    const Tensor table = noise({50, 777}, 1, backend);
    put(table, integers({49, 1, 17}, backend), take(table, integers({0, 48, 8}, backend)));
    return std::vector<Floats>{table.read<float>()};
  });
}

}  // namespace
}  // namespace treadle::testing
