// Attention over many sequences: of very unequal lengths, and with the same bits however a token is batched.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/cuda/on_device.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/ops/attention/paged_attention.h"

namespace treadle::testing {
namespace {

using CudaAttentionBatches = OnDevice;

struct Heads {
  int64_t width = 128;
  DType format = DType::f16;
  int64_t window = 0;
  int64_t kv_heads = 2;
  int64_t group = 3;
};

/// So many tokens from a position on.
struct Chunk {
  int32_t first;
  int32_t count = 1;
};

/// A cached text, the same on every backend. Each chunk of a batch is a sequence that shares its pages.
class Text {
 public:
  static constexpr int32_t length = 2720;

  Text(const Heads& heads, Backend& backend) : heads_(heads), backend_(backend) {
    const TensorSpec pool = {{length / page_tokens, heads.kv_heads, page_tokens, heads.width}, heads.format};
    cache_ = {backend.allocate_cache(pool, Layout::keys), backend.allocate_cache(pool, Layout::values)};
    const Shape shape = {length, heads.kv_heads, heads.width};
    std::vector<int32_t> slots(length);
    std::iota(slots.begin(), slots.end(), 0);
    const Tensor keys = Tensor::from(noise(element_count(shape)), shape, backend);
    write_cache(keys, Tensor::from(noise(keys.count()), shape, backend), indices(slots), cache_);
    queries_ = noise(length * token_values());
    // Some tokens' scores are so far apart that their tops rise often, and their neighbours' do not.
    for (size_t i = 0; i < queries_.size(); ++i) queries_[i] *= i / token_values() % 3 == 0 ? 4 : 0.3F;
  }

  int64_t token_values() const { return heads_.kv_heads * heads_.group * heads_.width; }

  std::vector<float> attend(const std::vector<Chunk>& chunks) const {
    std::vector<int32_t> positions;
    std::vector<int32_t> starts = {0};
    std::vector<int32_t> pages;
    std::vector<float> queries;
    for (const auto& [first, count] : chunks) {
      for (int32_t i = 0; i < count; ++i) positions.push_back(first + i);
      for (int32_t page = 0; page < length / page_tokens; ++page) pages.push_back(page);
      starts.push_back(starts.back() + count);
      const auto own = queries_.begin() + first * token_values();
      queries.insert(queries.end(), own, own + count * token_values());
    }
    const Tensor query = Tensor::from(queries, {starts.back(), heads_.kv_heads * heads_.group, heads_.width}, backend_);
    const Tensor table = indices(pages).reshape({std::ssize(chunks), -1});
    const float scale = 3 / std::sqrt(static_cast<float>(heads_.width));
    return paged_attention(query, cache_, {indices(positions), indices(starts), table},
                           {.scale = scale, .window = heads_.window})
        .read<float>();
  }

 private:
  std::vector<float> noise(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random_);
    return values;
  }
  Tensor indices(const std::vector<int32_t>& values) const {
    return Tensor::from(values, {std::ssize(values)}, backend_);
  }

  Heads heads_;
  Backend& backend_;
  KvPages cache_;
  std::vector<float> queries_;
  std::minstd_rand random_;
};

/// Mostly short steps, with a few long ones and a chunk of a prompt.
std::vector<Chunk> crowd(int count) {
  std::vector<Chunk> chunks;
  for (int i = 0; i < count; ++i) chunks.push_back({i % 13 == 2 ? Text::length - 1 - 9 * i : 7 * i});
  chunks[1] = {250, 9};
  return chunks;
}

size_t count_wrong(const std::vector<float>& actual, const std::vector<float>& expected) {
  size_t wrong = 0;
  for (size_t i = 0; i < expected.size(); ++i) wrong += std::abs(actual.at(i) - expected[i]) < 5e-3F ? 0 : 1;
  return wrong;
}

TEST_F(CudaAttentionBatches, UnequalLengthsAgreeWithTheCpu) {
  const auto host = cpu::make_backend({.threads = 2});
  for (const DType format : {DType::f16, DType::q8_0, DType::fp8}) {
    for (const Heads& heads : {Heads{128, format}, Heads{64, format, 1500}}) {
      const Text text(heads, *device);
      const Text reference(heads, *host);
      for (const int count : {3, 20, 100}) {
        EXPECT_EQ(count_wrong(text.attend(crowd(count)), reference.attend(crowd(count))), 0)
            << count << " sequences, " << name(format) << ", width " << heads.width;
      }
    }
  }
}

TEST_F(CudaAttentionBatches, DeterministicResultsDoNotDependOnTheBatch) {
  const auto ordered = cuda::make_backend({.threads = 2, .deterministic = true});
  const auto host = cpu::make_backend({.threads = 2});
  for (const Heads& heads : {Heads{}, Heads{64, DType::fp8, 300}, Heads{96, DType::q8_0}, Heads{256, DType::f16, 700},
                             Heads{.width = 512, .kv_heads = 1}, Heads{.width = 24, .format = DType::f32}}) {
    const Text text(heads, *ordered);
    const std::vector<float> whole = text.attend({{0, Text::length}});
    EXPECT_EQ(count_wrong(text.attend(crowd(3)), Text(heads, *host).attend(crowd(3))), 0) << "width " << heads.width;
    std::vector<std::vector<Chunk>> batches = {crowd(3), crowd(20), crowd(100), {Chunk{2500, 201}, Chunk{70, 33}}};
    for (const Chunk& alone : {Chunk{0}, Chunk{255}, Chunk{256}, Chunk{2719}, Chunk{2041, 13}})
      batches.push_back({alone});
    for (const std::vector<Chunk>& batch : batches) {
      std::vector<float> expected;
      for (const auto& [first, count] : batch) {
        const auto own = whole.begin() + first * text.token_values();
        expected.insert(expected.end(), own, own + count * text.token_values());
      }
      EXPECT_TRUE(text.attend(batch) == expected)
          << "width " << heads.width << ", " << batch.size() << " sequences from position " << batch[0].first;
    }
  }
}

}  // namespace
}  // namespace treadle::testing
