// What the op harness cannot show: that a layer is fused, sizes that fill a whole card, and bad indices.
#include <cmath>
#include <numeric>
#include <random>

#include "backends/cuda/on_device.h"
#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/attention/write_and_attend.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/reduce/norm.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

using CudaAttention = OnDevice;

struct Sizes {
  int32_t cached = 40;
  int32_t added = 1;
  int64_t heads = 4;
  int64_t kv_heads = 2;
  int64_t width = 64;
};

/// One sequence whose pages are in order, with the same values on every backend.
class Layer {
 public:
  Layer(const Sizes& sizes, Backend& backend) : backend_(backend) {
    const auto [cached, added, heads, kv_heads, width] = sizes;
    const int64_t pages = (cached + added) / page_tokens + 1;
    const TensorSpec pool = {{pages, kv_heads, page_tokens, width}, DType::f16};
    parts.cache = {backend.allocate_cache(pool, Layout::keys), backend.allocate_cache(pool, Layout::values)};
    const Tensor old_keys = noise({cached, kv_heads, width});
    write_cache(old_keys, noise(old_keys.shape()), counting(0, cached), parts.cache);
    parts.x = {noise({added, heads, width}), noise({added, kv_heads, width}), noise({added, kv_heads, width})};
    parts.frequencies = noise({width / 2});
    parts.slots = counting(cached, added);
    parts.sequences = {counting(cached, added), Tensor::from<int32_t>({0, added}, {2}, backend),
                       counting(0, pages).reshape({1, pages})};
    parts.attention.scale = 0.5f;
  }

  Tensor noise(const Shape& shape) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return Tensor::from(values, shape, backend_);
  }

  Tensor turn_and_write(const QueryKeyValue& x) const {
    return rope_write_cache(x, parts.sequences.positions, parts.frequencies, parts.slots, parts.cache);
  }
  Tensor attend(const Tensor& query) const {
    return paged_attention(query, parts.cache, parts.sequences, parts.attention);
  }

  WriteAndAttend parts;

 private:
  Tensor counting(int32_t first, int64_t count) const {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), first);
    return Tensor::from(values, {count}, backend_);
  }

  Backend& backend_;
  std::minstd_rand random_;
};

TEST_F(CudaAttention, ADecodeStepIsOneKernelBetweenItsProducts) {
  Layer layer({}, *device);
  const QueryKeyValue& x = layer.parts.x;
  const Tensor norm = layer.noise({64});
  const Tensor output = device->load_weight(Tensor::on_host({{32, 256}, DType::f16}), {.use = WeightUse::matrix});
  const Tensor later = device->load_weight(Tensor::on_host({{16, 32}, DType::f16}), {.use = WeightUse::matrix});
  const Program program = Program::capture(*device, [&] {
    const Tensor query = layer.turn_and_write({rms_norm(x.query, norm, 1e-5f), rms_norm(x.key, norm, 1e-5f), x.value});
    return std::vector{linear(linear(layer.attend(query).reshape({1, 256}), output, {}), later, {})};
  });
  ASSERT_EQ(program.steps().size(), 3);
  const WriteAndAttend fused = WriteAndAttend::of(program.steps()[0].node);
  EXPECT_TRUE(fused.settled);
  EXPECT_EQ(fused.next_weight.storage(), output.storage());
  EXPECT_EQ(fused.later_weights[0].storage(), later.storage());
}

TEST_F(CudaAttention, FusionRespectsOtherReadersAndWriters) {
  const Layer layer({}, *device);
  const WriteAndAttend& parts = layer.parts;
  const Program shared = Program::capture(*device, [&] {
    const Tensor query = layer.turn_and_write(parts.x);
    return std::vector{layer.attend(query), query};
  });
  EXPECT_EQ(shared.steps().size(), 2);
  const Program rewritten = Program::capture(*device, [&] {
    write_cache(parts.x.key, parts.x.value, parts.slots, parts.cache);
    return std::vector{layer.attend(layer.turn_and_write(parts.x))};
  });
  ASSERT_EQ(rewritten.steps().size(), 2);
  EXPECT_FALSE(WriteAndAttend::of(rewritten.steps()[1].node).settled);
}

TEST_F(CudaAttention, AgreesWithTheCpuWhereItFillsTheCard) {
  const auto host = cpu::make_backend({});
  for (const Sizes& sizes : {Sizes{.cached = 9001, .added = 3, .heads = 8, .width = 128},
                             Sizes{.cached = 30, .added = 420, .heads = 128, .kv_heads = 16, .width = 64},
                             Sizes{.cached = 30, .added = 420, .heads = 128, .kv_heads = 16, .width = 128}}) {
    const auto result_on = [&](Backend& backend) {
      const Layer layer(sizes, backend);
      Program program =
          Program::capture(backend, [&] { return std::vector{layer.attend(layer.turn_and_write(layer.parts.x))}; });
      program.run();
      return program.outputs()[0].read<float>();
    };
    const std::vector<float> expected = result_on(*host);
    const std::vector<float> actual = result_on(*device);
    size_t wrong = 0;
    for (size_t i = 0; i < expected.size(); ++i) wrong += std::abs(actual[i] - expected[i]) < 2e-3f ? 0 : 1;
    EXPECT_EQ(wrong, 0) << sizes.added << " tokens of width " << sizes.width;
  }
}

/// The result and the three gradients, in each of some runs of one program.
std::vector<std::vector<float>> differentiate_packed(Backend& backend, int64_t width, int runs) {
  Layer source({}, backend);
  const auto heads = [&](int64_t count) { return cast(source.noise({3001, count, width}), DType::bf16); };
  const PackedAttention parts = {.query = heads(16),
                                 .key = heads(8),
                                 .value = heads(8),
                                 .starts = Tensor::from<int32_t>({0, 5, 1300, 1301, 1700, 3001}, {6}, backend),
                                 .attributes = {.scale = 0.5f}};
  const Tensor given = cast(heads(16), DType::f32);
  Program program = Program::capture(backend, [&] {
    PackedAttention taped = parts;
    for (Tensor* x : {&taped.query, &taped.key, &taped.value}) *x = make_parameter(*x);
    const Tensor result = packed_attention(taped);
    std::vector<Tensor> outputs =
        gradients(result, {taped.query, taped.key, taped.value}, {.output_gradients = {given}});
    outputs.push_back(cast(result.detach(), DType::f32));
    return outputs;
  });
  std::vector<std::vector<float>> results;
  for (int run = 0; run < runs; ++run) {
    program.run();
    for (const Tensor& output : program.outputs()) results.push_back(output.read<float>());
  }
  return results;
}

// Which block takes which tokens then differs from run to run.
TEST_F(CudaAttention, PackedSequencesThatFillTheCardAgreeWithTheCpuAndRepeat) {
  const auto host = cpu::make_backend({});
  for (const int64_t width : {64, 128}) {
    const auto expected = differentiate_packed(*host, width, 1);
    const auto actual = differentiate_packed(*device, width, 3);
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto squared = [](double x, double y) { return (x - y) * (x - y); };
      const std::vector<float>& wanted = expected[i];
      const double error =
          std::inner_product(wanted.begin(), wanted.end(), actual[i].begin(), 0.0, std::plus(), squared);
      const double size = std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0);
      EXPECT_LT(std::sqrt(error / size), 0.008) << "output " << i << " of width " << width;
    }
    for (size_t i = expected.size(); i < actual.size(); ++i) EXPECT_TRUE(actual[i] == actual[i % expected.size()]);
  }
}

TEST_F(CudaAttention, RefusesIndicesOutOfRange) {
  for (const int32_t added : {2, 70}) {
    const auto run_with = [&](const std::function<Tensor(const WriteAndAttend&)>& pick, int32_t value) {
      const Layer layer({.added = added}, *device);
      pick(layer.parts).reshape({-1}).slice(0, 1, 2).write<int32_t>({value});
      return write_and_attend(layer.parts).read<float>();
    };
    EXPECT_ERROR(run_with([](const auto& parts) { return parts.slots; }, -5), "slot -5");
    EXPECT_ERROR(run_with([](const auto& parts) { return parts.sequences.pages; }, 99), "page 99");
    EXPECT_ERROR(run_with([](const auto& parts) { return parts.sequences.positions; }, 7777), "7777");
  }
}

}  // namespace
}  // namespace treadle::testing
