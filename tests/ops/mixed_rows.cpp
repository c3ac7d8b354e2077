// Chains of ops between products. In a program, CUDA joins them and keeps what lies between as bf16.
#include <cmath>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/elementwise/activation_gradient.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/reduce/norm_gradient.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle::testing {
namespace {

constexpr double twice_rounded = 0.006;

/// Factors that bf16 holds exactly. Their product is within 2 of 0.
Arrays factors(Random& random, int64_t rows, int64_t columns, int64_t inner = 2) {
  const auto exact = [&](const Shape& shape) {
    return array_of(shape, random.uniform(shape, -1, 1, DType::bf16).values);
  };
  return {exact({rows, inner}), exact({columns, inner})};
}

Arrays joined(const std::vector<Arrays>& parts) {
  Arrays all;
  for (const Arrays& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

/// Of the factors at `first`.
Tensor product(const Tensors& in, size_t first) { return bf16_product({in[first]}, {in[first + 1], true}); }
Array product(const Arrays& in, size_t first) { return reference::linear(in[first], in[first + 1], {}); }

Array as_bf16(Array x) {
  x.dtype = DType::bf16;
  return x;
}

Array plus(Array a, const Array& b) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] += b.values[i];
  return a;
}

/// The gradients of x, the weight and the bias.
Arrays differentiate_norm(const Array& x, const Array& weight, const Array& given, const NormAttributes& norm) {
  const int64_t width = x.size(1);
  const Array ones = reference::generate({width}, DType::f32, [](int64_t) { return 1; });
  const Array unit = reference::normalize(x, ones, {}, norm);
  Arrays out = {result_of(x.shape), result_of({width}), result_of({width})};
  for (int64_t first = 0; first < std::ssize(x.values); first += width) {
    const auto mean = [&](const auto& term) {
      double sum = 0;
      for (int64_t i = first; i < first + width; ++i) sum += term(i);
      return sum / static_cast<double>(width);
    };
    const auto weighted = [&](int64_t i) { return given[i] * weight[i - first]; };
    const double center = norm.centered ? mean([&](int64_t i) { return x[i]; }) : 0;
    const double drift = norm.centered ? mean(weighted) : 0;
    const double deviation = std::sqrt(mean([&](int64_t i) { return std::pow(x[i] - center, 2); }) + norm.epsilon);
    const double agreement = mean([&](int64_t i) { return weighted(i) * unit[i]; });
    for (int64_t i = first; i < first + width; ++i) {
      out[0].values[i] = (weighted(i) - drift - unit[i] * agreement) / deviation;
      out[1].values[i - first] += given[i] * unit[i];
      out[2].values[i - first] += given[i];
    }
  }
  return out;
}

OP_TABLE(MixedNorm) {
  for (const Shape& shape : {Shape{5, 24}, Shape{3, 776}, Shape{2, 8192}, Shape{2, 8200}, Shape{4300, 16}}) {
    for (const bool centered : {false, true}) {
      if (shape[0] > 1000 && !centered) continue;
      const NormAttributes norm = {.epsilon = 0.01f, .centered = centered};
      const auto call = [=](const Tensors& in) {
        const Tensor y = round_rows(normalize(in[2], in[3], centered ? in[4] : Tensor(), norm));
        Tensors out = norm_gradient(in[2], in[3], product(in, 0), {norm, centered});
        out[0] = out[0] + in[5];
        out.insert(out.end(), {round_rows(out[0]), y});
        return out;
      };
      const auto expected = [=](const Arrays& in) {
        Arrays out = differentiate_norm(in[2], in[3], product(in, 0), norm);
        out.resize(centered ? 3 : 1);
        out[0] = plus(out[0], in[5]);
        return joined(
            {out, {as_bf16(out[0]), as_bf16(reference::normalize(in[2], in[3], centered ? in[4] : Array(), norm))}});
      };
      rows.push_back({.op = "bf16_product",
                      .label = formatted("{}, centered {}", to_string(shape), centered),
                      .inputs = joined({factors(random, shape[0], shape[1]),
                                        {random.uniform(shape, 0, 2), random.uniform({shape[1]}),
                                         random.uniform({shape[1]}), random.uniform(shape)}}),
                      .call = call,
                      .reference = expected,
                      .tolerance = twice_rounded});
    }
  }
}

OP_TABLE(MixedActivation) {
  using enum Activation;
  for (const Activation function : {silu, gelu, gelu_tanh, relu, sigmoid}) {
    for (const bool gated : {false, true}) {
      const auto call = [=](const Tensors& in) {
        const Tensor x = product(in, 0);
        const Tensor up = gated ? in[4] : Tensor();
        Tensors out = {round_rows(activate(x, function, up))};
        for (const Tensor& gradient : activation_gradient(x, function, up, product(in, 2)))
          out.push_back(out.size() == 1 ? round_rows(gradient) : gradient);
        return out;
      };
      const auto expected = [=](const Arrays& in) {
        constexpr double step = 1e-7;
        const Array x = product(in, 0);
        const Array given = product(in, 2);
        const auto at = [&](double shift) {
          const Array shifted = reference::generate(x.shape, DType::f32, [&](int64_t i) { return x[i] + shift; });
          return reference::activate(shifted, function, gated ? in[4] : Array());
        };
        const Array below = at(-step);
        const Array above = at(step);
        const auto of_x = [&](int64_t i) { return given[i] * (above[i] - below[i]) / (2 * step); };
        Arrays out = {as_bf16(at(0)), as_bf16(reference::generate(x.shape, DType::f32, of_x))};
        if (gated) out.push_back(reference::activate(x, function, given));
        return out;
      };
      rows.push_back(
          {.op = "bf16_product",
           .label = formatted("function {}, gated {}", static_cast<int>(function), gated),
           .inputs = joined({factors(random, 17, 136), factors(random, 17, 136), {random.uniform({17, 136})}}),
           .call = call,
           .reference = expected,
           .tolerance = twice_rounded});
    }
  }
}

OP_TABLE(MixedRope) {
  constexpr int64_t tokens = 31;
  constexpr int64_t heads = 3;
  constexpr int64_t width = 48;
  for (const int64_t pairs : {24, 16, 6}) {
    for (const bool interleaved : {false, true}) {
      const RopeAttributes attributes = {.interleaved = interleaved, .scale = 1.2f};
      const auto call = [=](const Tensors& in) -> Tensors {
        const Tensor turned = rope(product(in, 0).reshape({tokens, heads, width}), in[2], in[3], attributes);
        return {round_rows(turned.reshape({tokens, heads * width}))};
      };
      const auto expected = [=](const Arrays& in) -> Arrays {
        Array x = product(in, 0);
        const Shape flat = std::exchange(x.shape, {tokens, heads, width});
        x = reference::rope(x, in[2], in[3], attributes);
        x.shape = flat;
        return {as_bf16(x)};
      };
      rows.push_back({.op = "bf16_product",
                      .label = formatted("{} pairs, interleaved {}", pairs, interleaved),
                      .inputs = joined({factors(random, tokens, heads * width),
                                        {random.integers({tokens}, 0, 3000), random.uniform({pairs})}}),
                      .call = call,
                      .reference = expected,
                      .tolerance = twice_rounded});
    }
  }
}

// Few columns or few rows, with each factor stored either way, and then scaled as a LoRA's are.
OP_TABLE(ThinProducts) {
  for (const Shape& size : {Shape{70, 1100, 16}, Shape{16, 203, 72}, Shape{45, 77, 27}, Shape{3, 9, 50}}) {
    for (const int turned : {0, 1, 2, 3}) {
      const bool turns_a = turned % 2 == 1;
      const bool turns_b = turned / 2 == 1;
      const auto call = [=](const Tensors& in) -> Tensors {
        const auto multiply = [&] {
          return bf16_product({turns_a ? in[0].transpose(0, 1) : in[0], turns_a},
                              {turns_b ? in[1] : in[1].transpose(0, 1), turns_b});
        };
        accumulate(in[2], multiply());
        return {in[2], round_rows(multiply() * -0.5).slice(1, 0, size[2])};
      };
      const auto expected = [](const Arrays& in) -> Arrays {
        const Array y = product(in, 0);
        return {plus(y, in[2]),
                as_bf16(reference::generate(y.shape, DType::f32, [&](int64_t i) { return -y[i] / 2; }))};
      };
      rows.push_back(
          {.op = "bf16_product",
           .label = formatted("{}, transposed {} and {}", to_string(size), turns_a, turns_b),
           .inputs = joined({factors(random, size[0], size[2], size[1]), {random.uniform({size[0], size[2]})}}),
           .call = call,
           .reference = expected,
           .tolerance = twice_rounded});
    }
  }
}

// More terms than one launch takes, and a sum that is read before it grows.
OP_TABLE(SumsOfProducts) {
  constexpr size_t terms = 8;
  for (const int64_t columns : {136, 21}) {
    Arrays inputs;
    for (size_t term = 0; term < terms; ++term)
      inputs = joined({inputs, factors(random, 133, columns, term % 2 == 0 ? 16 : 75)});
    inputs.push_back(random.uniform({133, columns}));
    const auto call = [](const Tensors& in) -> Tensors {
      const Tensor& sum = in.back();
      Tensor total = product(in, 0);
      for (size_t term = 1; term < terms; ++term) total = total + product(in, 2 * term);
      const Tensor late = product(in, 0);
      const Tensor before = sum + total;
      accumulate(sum, late);
      accumulate(sum, product(in, 2));
      return {before, sum};
    };
    const auto expected = [](const Arrays& in) -> Arrays {
      Array total = in.back();
      for (size_t term = 0; term < terms; ++term) total = plus(total, product(in, 2 * term));
      return {total, plus(plus(in.back(), product(in, 0)), product(in, 2))};
    };
    rows.push_back({.op = "bf16_product",
                    .label = formatted("{} columns", columns),
                    .inputs = inputs,
                    .call = call,
                    .reference = expected,
                    .tolerance = 1e-5});
  }
}

}  // namespace
}  // namespace treadle::testing
