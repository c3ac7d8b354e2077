// Times CUDA kernels for gpu_kernels.py. For each line of its input, it prints the microseconds of one call:
//   product CALLS ROWS INNER COLUMNS A_TRANSPOSED B_TRANSPOSED    bf16 in and out
//   attention CALLS SEQUENCES HEADS TOKENS WIDTH                  causal and forward, bf16 in and out
#include <algorithm>
#include <bit>
#include <cmath>
#include <iostream>
#include <random>

#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/backends/cuda/training/bf16_product.h"
#include "treadle/base/error.h"
#include "treadle/base/trace.h"
#include "treadle/core/program.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/training/bf16_compute.h"

namespace {

using namespace treadle;

/// Hands out normal values of bf16, each time from further on, so that no call finds its inputs in L2.
class Inputs {
 public:
  explicit Inputs(Backend& device) : values_(Tensor::zeros({{blocks * block_values}, DType::bf16}, device)) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<cuda::Bf16> block(block_values);
    std::ranges::generate(block, [&] { return (std::bit_cast<uint32_t>(normal(random)) + 0x8000) >> 16; });
    for (int64_t first = 0; first < values_.count(); first += block_values)
      values_.slice(0, first, first + block_values).write_bytes(std::as_bytes(std::span(block)));
  }

  Tensor next(const Shape& shape) {
    const int64_t count = element_count(shape);
    if (used_ + count > values_.count()) used_ = 0;
    const Tensor taken = values_.slice(0, used_, used_ + count).reshape(shape);
    used_ += cuda::divide_up<int64_t>(count, 512) * 512;
    return taken;
  }

 private:
  static constexpr int64_t block_values = 1'000'003;  // a prime, so that no two rows are alike
  static constexpr int64_t blocks = 512;

  Tensor values_;
  int64_t used_ = 0;
};

int64_t read_number() {
  int64_t number = 0;
  if (!(std::cin >> number) || number < 0) throw Error(ErrorKind::invalid_argument, "a line lacks one of its numbers");
  return number;
}

double microseconds_of(Backend& device, int64_t calls, const std::function<void()>& call) {
  for (int warming = 0; warming < 3; ++warming) call();
  device.synchronize();
  const double start_ms = now_ms();
  for (int64_t done = 0; done < calls; ++done) call();
  device.synchronize();
  return (now_ms() - start_ms) * 1000 / static_cast<double>(calls);
}

double time_product(cuda::Device& device, Inputs& inputs, int64_t calls) {
  const Bf16ProductAttributes sizes = {read_number(), read_number(), read_number(), read_number() != 0,
                                       read_number() != 0};
  const Tensor out = Tensor::zeros({{sizes.rows, padded_to_eight(sizes.columns)}, DType::bf16}, device);
  const Tensor scratch = Tensor::zeros({{cuda::product_scratch_bytes(sizes, device.properties())}, DType::u8}, device);
  const auto factor = [&](int64_t outer) {
    return cuda::data<cuda::Bf16>(inputs.next({padded_to_eight(outer), padded_to_eight(sizes.inner)}));
  };
  return microseconds_of(device, calls, [&] {
    cuda::multiply(
        {.sizes = sizes, .a = factor(sizes.rows), .b = factor(sizes.columns), .rounded = cuda::data<cuda::Bf16>(out)},
        cuda::data<float>(scratch), device.stream());
  });
}

double time_attention(Backend& device, Inputs& inputs, int64_t calls) {
  const int64_t sequences = read_number();
  const int64_t heads = read_number();
  const int64_t tokens = read_number();
  const int64_t width = read_number();
  std::vector<int32_t> starts;
  for (int64_t sequence = 0; sequence <= sequences; ++sequence)
    starts.push_back(static_cast<int32_t>(sequence * tokens));
  const Shape shape = {sequences * tokens, heads, width};
  const PackedAttention parts = {.query = inputs.next(shape),
                                 .key = inputs.next(shape),
                                 .value = inputs.next(shape),
                                 .starts = Tensor::from(starts, {sequences + 1}, device),
                                 .attributes = {.scale = 1 / std::sqrt(static_cast<float>(width))}};
  const Bf16Compute rounding;
  Program program = Program::capture(device, [&] { return std::vector{packed_attention(parts)}; });
  return microseconds_of(device, calls, [&] { program.run(); });
}

}  // namespace

int main() try {
  const std::shared_ptr<Backend> backend = cuda::make_backend();
  auto& device = static_cast<cuda::Device&>(*backend);
  Inputs inputs(device);
  for (std::string kernel; std::cin >> kernel;) {
    if (kernel != "product" && kernel != "attention")
      throw Error(ErrorKind::invalid_argument, "a line begins with product or attention, and not with " + kernel);
    const int64_t calls = read_number();
    std::cout << (kernel == "product" ? time_product(device, inputs, calls) : time_attention(device, inputs, calls))
              << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "kernels: " << error.what() << '\n';
  return 1;
}
