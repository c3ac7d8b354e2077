// Products too large for the op harness, and those of a deterministic device.
#include <random>

#include "backends/cuda/on_device.h"
#include "support/forward.h"
#include "treadle/devices/devices.h"
#include "treadle/ops/linalg/projection.h"
#include "treadle/quant/codec.h"

namespace treadle::testing {
namespace {

class CudaProjection : public OnDevice {
 protected:
  std::vector<float> random_values(int64_t count, float spread) {
    std::vector<float> values(count);
    for (float& value : values) value = (static_cast<float>(engine_()) / 0x1p31F - 1) * spread;
    return values;
  }

  /// Leaves in `values` what the format holds of them.
  Tensor load_matrix(std::vector<float>& values, int64_t width, DType dtype, Backend& backend) const {
    const Tensor source = Tensor::from(values, {std::ssize(values) / width, width}, *cpu_);
    Tensor matrix = backend.load_weight(source, {.use = WeightUse::matrix, .quantize = dtype});
    std::vector<std::byte> bytes(byte_size(dtype, std::ssize(values)));
    quant::encode(dtype, values, bytes.data());
    quant::decode(dtype, bytes.data(), values);
    return matrix;
  }

 private:
  std::mt19937 engine_{1};
  std::shared_ptr<Backend> cpu_ = open_device({.device = "cpu"}).backend;
};

// A block takes several jobs, of both formats, and the last runs of tokens are fewer than the others.
TEST_F(CudaProjection, AgreeWithFloat64WhereJobsOutnumberMultiprocessors) {
  constexpr int64_t tokens = 2200;
  constexpr int64_t rows = 1030;
  constexpr int64_t width = 512;
  constexpr int64_t sampled_step = 37;
  const std::vector<float> x = random_values(tokens * width, 1);
  std::vector<std::vector<float>> weights;
  Projection projection = {.x = Tensor::from(x, {tokens, width}, *device)};
  for (const DType dtype : {DType::q4_k, DType::q6_k}) {
    weights.push_back(random_values(rows * width, 0.1F));
    projection.matrices.push_back({.weight = load_matrix(weights.back(), width, dtype, *device)});
  }
  const std::vector<Tensor> outputs = project(projection);
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::vector<float> all = outputs[i].read<float>();
    std::vector<float> actual;
    std::vector<float> expected;
    for (int64_t at = 0; at < tokens * rows; at += sampled_step) {
      double sum = 0;
      for (int64_t k = 0; k < width; ++k) sum += double{x[at / rows * width + k]} * weights[i][at % rows * width + k];
      actual.push_back(all[at]);
      expected.push_back(static_cast<float>(sum));
    }
    actual.resize(actual.size() / 64 * 64);
    expected.resize(actual.size());
    EXPECT_LT(worst_error(actual, expected, 64), 0.015) << "matrix " << i;  // as where the input has 8 bits
  }
}

TEST_F(CudaProjection, GiveATokenTheSameBitsInEveryBatchIfDeterministic) {
  using enum DType;
  constexpr int64_t tokens = 135;
  constexpr int64_t rows = 23;
  constexpr int64_t width = 512;
  for (const char* instruction_set : {"", "sm80"}) {
    const auto backend = cuda::make_backend({.threads = 2, .instruction_set = instruction_set, .deterministic = true});
    const Tensor x = Tensor::from(random_values(tokens * width, 3), {tokens, width}, *backend);
    for (const DType dtype : {f32, bf16, q8_0, q4_k, q6_k, q3_k}) {
      Projection projection = {.norm = NormAttributes{},
                               .norm_weight = Tensor::from(random_values(width, 1), {width}, *backend),
                               .activation = dtype == q6_k ? Activation::gelu : Activation::silu};
      for (int i = 0; i < 2; ++i) {
        std::vector<float> values = random_values(rows * width, 0.1F);
        projection.matrices.push_back({.weight = load_matrix(values, width, dtype, *backend)});
      }
      const auto last_token_among = [&](int64_t count) {
        projection.x = x.slice(0, tokens - count, tokens);
        return project(projection)[0].slice(0, count - 1, count).read<float>();
      };
      const std::vector<float> alone = last_token_among(1);
      for (const int64_t count : {2, 9, 30, 60, 135})
        EXPECT_EQ(last_token_among(count), alone) << name(dtype) << " among " << count << " " << instruction_set;
    }
  }
}

}  // namespace
}  // namespace treadle::testing
