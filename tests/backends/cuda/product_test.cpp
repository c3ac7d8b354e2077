// The options of `Bf16Product`, on each kernel and shape of tile, against float64.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "backends/cuda/on_device.h"
#include "support/errors.h"
#include "treadle/backends/cuda/training/product_kernels.h"
#include "treadle/base/format.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::testing {
namespace {

using cuda::Bf16;
using cuda::Bf16Product;
using cuda::Finish;

constexpr float untouched = 77;
constexpr int64_t margin = 8;  // between rows

float widened(Bf16 bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
Bf16 cut(float value) { return std::bit_cast<uint32_t>(value) >> 16; }

/// Random values that bf16 holds exactly. A row of bf16 has zeros up to a multiple of 8, and each has a margin after
/// it.
struct Matrix {
  Matrix(int64_t rows, int64_t columns, DType dtype, Backend& device, std::minstd_rand& random)
      : stride((dtype == DType::bf16 ? padded_to_eight(columns) : columns) + margin), values(rows * stride, untouched) {
    for (int64_t row = 0; row < rows; ++row) {
      float* first = values.data() + row * stride;
      for (int64_t i = 0; i < stride - margin; ++i)
        first[i] = i < columns ? static_cast<float>(static_cast<int>(random() % 255) - 127) / 256 : 0;
    }
    tensor = Tensor::zeros({{rows, stride}, dtype}, device);
    std::vector<Bf16> bits(values.size());
    std::ranges::transform(values, bits.begin(), cut);
    tensor.write_bytes(dtype == DType::bf16 ? std::as_bytes(std::span(bits)) : std::as_bytes(std::span(values)));
  }

  double at(int64_t row, int64_t column, bool transposed = false) const {
    return transposed ? values[column * stride + row] : values[row * stride + column];
  }

  std::vector<float> read() const {
    if (tensor.dtype() == DType::f32) return tensor.read<float>();
    std::vector<Bf16> bits(values.size());
    tensor.read_bytes(std::as_writable_bytes(std::span(bits)));
    std::vector<float> now(bits.size());
    std::ranges::transform(bits, now.begin(), widened);
    return now;
  }

  int64_t stride;
  std::vector<float> values;
  Tensor tensor;
};

double activated(Activation function, double x) {
  if (function == Activation::silu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

struct Case {
  Bf16ProductAttributes sizes;
  std::vector<int64_t> more_inners;
  bool bias = false;
  bool accumulates = false;  // onto `out` if there is one, and else onto `rounded`
  bool out = false;
  bool rounded = false;
  Finish finish = Finish::none;
  Activation function = Activation::gelu_tanh;
  int parts = 1;
  int64_t checks_every = 1;
};

class Trial {
 public:
  Trial(const Case& given, cuda::Device& device)
      : given_(given),
        device_(device),
        bias_(make(1, given.sizes.columns, DType::f32)),
        out_(make(given.out ? given.sizes.rows : 0, given.sizes.columns, DType::f32)),
        rounded_(make(given.rounded ? given.sizes.rows : 0, given.sizes.columns)),
        before_(make(given.finish != Finish::none ? given.sizes.rows : 0, given.sizes.columns)),
        inners_(given.more_inners) {
    const Bf16ProductAttributes& sizes = given.sizes;
    inners_.insert(inners_.begin(), sizes.inner);
    for (const int64_t inner : inners_) {
      a_.push_back(sizes.a_transposed ? make(inner, sizes.rows) : make(sizes.rows, inner));
      b_.push_back(sizes.b_transposed ? make(sizes.columns, inner) : make(inner, sizes.columns));
    }
  }

  void run(cuda::ProductPlan plan) const {
    plan.parts = given_.parts;
    const Tensor scratch =
        Tensor::zeros({{given_.parts, given_.sizes.rows, padded_to_eight(given_.sizes.columns)}}, device_);
    cuda::Stream stream = device_.stream();
    stream.properties.multiprocessors = 4;  // so that a block takes several tiles
    cuda::multiply_as_planned(product(), plan, cuda::data<float>(scratch), stream);
    const auto result = [&](int64_t row, int64_t column) { return finished(row, column); };
    if (given_.out) expect(out_, "out", 1e-5, result);
    if (given_.rounded) expect(rounded_, "rounded", 1.0 / 256, result);
    if (given_.finish == Finish::activate)
      expect(before_, "before", 1.0 / 256, [&](int64_t row, int64_t column) { return sum(row, column); });
  }

 private:
  Matrix make(int64_t rows, int64_t columns, DType dtype = DType::bf16) {
    return {rows, columns, dtype, device_, random_};
  }

  Bf16Product product() const {
    const auto bits = [](const Matrix& matrix) { return cuda::data<Bf16>(matrix.tensor); };
    float* out = given_.out ? cuda::data<float>(out_.tensor) : nullptr;
    Bf16Product product = {.sizes = given_.sizes,
                           .a = bits(a_[0]),
                           .b = bits(b_[0]),
                           .bias = given_.bias ? cuda::data<float>(bias_.tensor) : nullptr,
                           .addend = given_.accumulates ? out : nullptr,
                           .out = out,
                           .out_stride = out_.stride,
                           .rounded_addend = given_.accumulates && !given_.out ? bits(rounded_) : nullptr,
                           .rounded = given_.rounded ? bits(rounded_) : nullptr,
                           .rounded_stride = rounded_.stride,
                           .finish = given_.finish,
                           .function = given_.function,
                           .before = given_.finish != Finish::none ? bits(before_) : nullptr,
                           .a_stride = a_[0].stride,
                           .b_stride = b_[0].stride};
    for (size_t i = 1; i < inners_.size(); ++i)
      product.more[product.more_count++] = {bits(a_[i]), bits(b_[i]), inners_[i], a_[i].stride, b_[i].stride};
    return product;
  }

  double sum(int64_t row, int64_t column) const {
    double total = given_.bias ? bias_.at(0, column) : 0;
    if (given_.accumulates) total += (given_.out ? out_ : rounded_).at(row, column);
    for (size_t i = 0; i < inners_.size(); ++i) {
      for (int64_t k = 0; k < inners_[i]; ++k)
        total += a_[i].at(row, k, given_.sizes.a_transposed) * b_[i].at(k, column, given_.sizes.b_transposed);
    }
    return total;
  }

  double finished(int64_t row, int64_t column) const {
    constexpr double step = 1e-6;
    if (given_.finish == Finish::none) return sum(row, column);
    if (given_.finish == Finish::activate) return activated(given_.function, sum(row, column));
    const double x = before_.at(row, column);
    return sum(row, column) * (activated(given_.function, x + step) - activated(given_.function, x - step)) /
           (2 * step);
  }

  /// The padding and the margin must be as they were.
  void expect(const Matrix& matrix, const char* name, double tolerance,
              const std::function<double(int64_t, int64_t)>& expected) const {
    const std::vector<float> values = matrix.read();
    for (int64_t i = 0; i < std::ssize(values); i += given_.checks_every) {
      const int64_t row = i / matrix.stride;
      const int64_t column = i % matrix.stride;
      const double wanted = column < given_.sizes.columns ? expected(row, column) : matrix.values[i];
      ASSERT_NEAR(values[i], wanted, tolerance * std::abs(wanted) + 1e-5) << name << " at " << row << ", " << column;
    }
  }

  Case given_;
  cuda::Device& device_;
  std::minstd_rand random_{9};
  Matrix bias_;
  Matrix out_;
  Matrix rounded_;
  Matrix before_;
  std::vector<int64_t> inners_;
  std::vector<Matrix> a_;
  std::vector<Matrix> b_;
};

class CudaProduct : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (device) older = cuda::make_backend({.threads = 1, .instruction_set = "sm80"});
  }

  void check(const Case& given) const {
    const Bf16ProductAttributes& sizes = given.sizes;
    SCOPED_TRACE(formatted("{} x {} x {}, transposed {} and {}, in {} parts", sizes.rows, sizes.inner, sizes.columns,
                           sizes.a_transposed, sizes.b_transposed, given.parts));
    Trial(given, static_cast<cuda::Device&>(*older)).run({.width = cuda::product_tile});
    if (!card().properties().warpgroups) return;
    for (const int width : {128, 192, 256}) {
      SCOPED_TRACE(formatted("tiles of width {}", width));
      Trial(given, card()).run({.width = width, .alternate = width < 256});
    }
  }

  cuda::Device& card() const { return static_cast<cuda::Device&>(*device); }

  std::shared_ptr<Backend> older;
};

TEST_F(CudaProduct, AddsTermsInEveryForm) {
  for (const int turned : {0, 1, 2, 3}) {
    check({.sizes = {131, 75, 260, turned % 2 == 1, turned / 2 == 1},
           .more_inners = {16, 3, 70},
           .bias = true,
           .out = true,
           .checks_every = 7});
  }
}

TEST_F(CudaProduct, AccumulatesAndRounds) {
  for (const int parts : {1, 3}) {
    for (const int64_t columns : {69, 76}) {
      check({.sizes = {21, 140, columns}, .accumulates = true, .out = true, .parts = parts});
      check({.sizes = {21, 140, columns}, .accumulates = true, .out = true, .rounded = true, .parts = parts});
      check({.sizes = {21, 140, columns}, .more_inners = {9}, .accumulates = true, .rounded = true, .parts = parts});
    }
  }
}

// An odd number of tiles down, so that the last cluster has a block without rows; and then no clusters.
TEST_F(CudaProduct, GoesFromTileToTile) {
  check({.sizes = {17 * 128 - 9, 130, 260}, .bias = true, .rounded = true, .checks_every = 211});
  check({.sizes = {100, 130, 13 * 256 + 4, true, true}, .out = true, .checks_every = 211});
  check({.sizes = {1000, 20, 390}, .rounded = true, .finish = Finish::times_slope, .checks_every = 23});
}

TEST_F(CudaProduct, AppliesActivationsAndTheirSlopes) {
  for (const Finish finish : {Finish::activate, Finish::times_slope}) {
    check({.sizes = {140, 70, 202, false, true}, .bias = true, .rounded = true, .finish = finish, .checks_every = 3});
    check(
        {.sizes = {19, 70, 38}, .bias = true, .out = true, .finish = finish, .function = Activation::silu, .parts = 2});
  }
  EXPECT_ERROR(cuda::multiply({.finish = Finish::activate, .function = Activation::relu}, nullptr, card().stream()),
               "only SiLU");
}

// The logits lie near -100, as GPT-2's do. Only the last row has a loss whose power no float holds.
TEST_F(CudaProduct, GivesTheHeadsGradientsForAnyLoss) {
  constexpr int64_t rows = 131;
  constexpr int64_t classes = 601;
  constexpr int64_t width = 4;
  std::minstd_rand random(3);
  const auto draw = [&](int64_t count, float first) {
    std::vector<float> values(count * width);
    for (int64_t i = 0; i < count * width; ++i)
      values[i] = i % width == 0 ? first : static_cast<float>(static_cast<int>(random() % 255) - 127) / 128;
    return values;
  };
  std::vector<float> x = draw(rows, 100);
  std::vector<float> weight = draw(classes, -1);
  std::vector<int32_t> targets(rows);
  for (int64_t row = 0; row < rows; ++row) targets[row] = static_cast<int32_t>(classes - 1 - 4 * row);
  x.back() = 128;
  weight[targets.back() * width + width - 1] = -1;

  double loss = 0;
  std::vector<double> of_x(x.size());
  std::vector<double> of_weight(weight.size());
  for (int64_t row = 0; row < rows; ++row) {
    const float* own = &x[row * width];
    const auto logit = [&](int64_t i) { return std::inner_product(own, own + width, &weight[i * width], 0.0); };
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) total += std::exp(logit(i));
    loss += std::log(total) - logit(targets[row]);
    for (int64_t i = 0; i < classes * width; ++i) {
      const double error = std::exp(logit(i / width)) / total - (i / width == targets[row] ? 1 : 0);
      of_x[row * width + i % width] += error * weight[i];
      of_weight[i] += error * own[i % width];
    }
  }

  const Bf16Compute rounding;
  for (Backend* backend : {device.get(), older.get()}) {
    const std::vector<Tensor> results = linear_cross_entropy_parts(
        Tensor::from(x, {rows, width}, *backend), Tensor::from(weight, {classes, width}, *backend),
        Tensor::from(targets, {rows}, *backend), {.input_gradient = true, .weight_gradient = true});
    EXPECT_NEAR(results[0].read<float>()[0], loss, loss * 1e-5);
    const std::vector<float> got_x = results[1].read<float>();
    const std::vector<float> got_weight = results[2].read<float>();
    for (size_t i = 0; i < x.size(); ++i) ASSERT_NEAR(got_x[i], of_x[i], 0.01) << i;
    for (size_t i = 0; i < weight.size(); ++i)
      ASSERT_NEAR(got_weight[i], of_weight[i], 0.01 * std::max(std::abs(x[(rows - 1) * width + i % width]), 1.0f)) << i;
  }
}

}  // namespace
}  // namespace treadle::testing
