#include "ops/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace treadle::testing::reference {
namespace {

Shape coordinates(int64_t index, const Shape& shape) {
  Shape place(shape.size());
  for (size_t i = shape.size(); i-- > 0; index /= shape[i]) place[i] = index % shape[i];
  return place;
}

/// The value at the last coordinates of `place`. A dimension of size 1 ignores its coordinate.
double value_at(const Array& x, const Shape& place) {
  int64_t index = 0;
  for (size_t i = 0; i < x.shape.size(); ++i)
    index = index * x.shape[i] + place[place.size() - x.shape.size() + i] % x.shape[i];
  return x[index];
}

double activate(double x, Activation function) {
  if (function == Activation::silu) return x / (1 + std::exp(-x));
  if (function == Activation::sigmoid) return 1 / (1 + std::exp(-x));
  if (function == Activation::relu) return x < 0 ? 0 : x;
  if (function == Activation::gelu) return x * std::erfc(-x / std::sqrt(2.0)) / 2;
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * std::pow(x, 3)))) / 2;
}

double dot(const Array& a, int64_t a_line, const Array& b, int64_t b_line) {
  const auto first = a.values.begin() + a_line * a.size(-1);
  return std::inner_product(first, first + a.size(-1), b.values.begin() + b_line * b.size(-1), 0.0);
}

struct SeenKey {
  int64_t slot;
  int64_t distance;
};

std::vector<SeenKey> visible_keys(const Context& context, int64_t token, const AttentionAttributes& attributes) {
  int64_t sequence = 0;
  while (context.starts[sequence + 1] <= static_cast<double>(token)) ++sequence;
  const int64_t last_token = attributes.causal ? token : static_cast<int64_t>(context.starts[sequence + 1]) - 1;
  std::vector<SeenKey> keys;
  for (auto at = static_cast<int64_t>(context.positions[last_token]); at >= 0; --at) {
    const int64_t distance = std::abs(at - static_cast<int64_t>(context.positions[token]));
    if (attributes.window > 0 && distance >= attributes.window) continue;
    const auto page = static_cast<int64_t>(context.pages[sequence * context.pages.size(1) + at / page_tokens]);
    keys.push_back({page * page_tokens + at % page_tokens, distance});
  }
  return keys;
}

}  // namespace

Array generate(Shape shape, DType dtype, const std::function<double(int64_t)>& value) {
  Array y = result_of(std::move(shape), dtype);
  for (int64_t i = 0; i < std::ssize(y.values); ++i) y.values[i] = value(i);
  return y;
}

Array map_lines(const Array& x, int64_t width, DType dtype,
                const std::function<std::vector<double>(std::vector<double>)>& function) {
  Shape shape = x.shape;
  shape.back() = width;
  Array y = result_of(shape, dtype);
  for (int64_t line = 0; line * width < std::ssize(y.values); ++line) {
    const auto first = x.values.begin() + line * x.size(-1);
    std::ranges::copy(function({first, first + x.size(-1)}), y.values.begin() + line * width);
  }
  return y;
}

Array broadcast(const Array& x, const Shape& shape) {
  return generate(shape, x.dtype, [&](int64_t i) { return value_at(x, coordinates(i, shape)); });
}

Array transpose(const Array& x, int first, int second) {
  Shape shape = x.shape;
  std::swap(shape[first], shape[second]);
  return generate(shape, x.dtype, [&](int64_t i) {
    Shape place = coordinates(i, shape);
    std::swap(place[first], place[second]);
    return value_at(x, place);
  });
}

Array take(const Array& x, const Array& indices) {
  const int64_t width = element_count({x.shape.begin() + 1, x.shape.end()});
  Shape shape = indices.shape;
  shape.insert(shape.end(), x.shape.begin() + 1, x.shape.end());
  return generate(shape, x.dtype,
                  [&](int64_t i) { return x[static_cast<int64_t>(indices[i / width]) * width + i % width]; });
}

Array put(Array target, const Array& indices, const Array& rows) {
  const int64_t width = element_count({rows.shape.begin() + 1, rows.shape.end()});
  for (int64_t i = 0; i < indices.size(0); ++i) {
    std::copy_n(rows.values.begin() + i * width, width,
                target.values.begin() + static_cast<int64_t>(indices[i]) * width);
  }
  return target;
}

Array activate(const Array& x, Activation function, const Array& up) {
  return generate(x.shape, DType::f32,
                  [&](int64_t i) { return activate(x[i], function) * (up.defined() ? up[i] : 1); });
}

Array normalize(const Array& x, const Array& weight, const Array& bias, const NormAttributes& attributes) {
  return map_lines(x, x.size(-1), DType::f32, [&](std::vector<double> line) {
    const auto count = static_cast<double>(line.size());
    const double mean = attributes.centered ? std::accumulate(line.begin(), line.end(), 0.0) / count : 0;
    double variance = 0;
    for (const double value : line) variance += (value - mean) * (value - mean) / count;
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      line[i] =
          (line[i] - mean) / std::sqrt(variance + attributes.epsilon) * weight[i] + (bias.defined() ? bias[i] : 0);
    }
    return line;
  });
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  const int64_t out = weight.size(0);
  return generate({x.size(0), out}, DType::f32,
                  [&](int64_t i) { return dot(x, i / out, weight, i % out) + (bias.defined() ? bias[i % out] : 0); });
}

Array rope(const Array& x, const Array& positions, const Array& frequencies, const RopeAttributes& attributes) {
  Array y = x;
  const int64_t pairs = frequencies.size(0);
  for (int64_t head = 0; head < x.size(0) * x.size(1); ++head) {
    for (int64_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<float>(positions[head / x.size(1)] * frequencies[i]);  // f32 by definition
      const int64_t first = head * x.size(2) + (attributes.interleaved ? 2 * i : i);
      const int64_t second = first + (attributes.interleaved ? 1 : pairs);
      y.values[first] = attributes.scale * (x[first] * std::cos(angle) - x[second] * std::sin(angle));
      y.values[second] = attributes.scale * (x[first] * std::sin(angle) + x[second] * std::cos(angle));
    }
  }
  return y;
}

Array attend(const Array& query, const Context& context, const AttentionAttributes& attributes) {
  const int64_t heads = query.size(1);
  const int64_t kv_heads = context.keys.size(1);
  const int64_t stride = context.values.size(2);
  const int64_t width = attributes.latent_width > 0 ? attributes.latent_width : stride;
  Array y = result_of({query.size(0), heads, width});
  for (int64_t line = 0; line < query.size(0) * heads; ++line) {
    const int64_t head = line % heads;
    std::vector<int64_t> seen;
    std::vector<double> weights;
    for (const auto& [slot, distance] : visible_keys(context, line / heads, attributes)) {
      seen.push_back(slot * kv_heads + head / (heads / kv_heads));
      double score = attributes.scale * dot(query, line, context.keys, seen.back());
      if (attributes.soft_cap > 0) score = attributes.soft_cap * std::tanh(score / attributes.soft_cap);
      weights.push_back(context.slopes.defined() ? score - context.slopes[head] * static_cast<double>(distance)
                                                 : score);
    }
    if (context.sinks.defined()) weights.push_back(context.sinks[head]);
    const double greatest = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - greatest);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (size_t k = 0; k < seen.size(); ++k) {
      for (int64_t i = 0; i < width; ++i)
        y.values[line * width + i] += weights[k] / total * context.values[seen[k] * stride + i];
    }
  }
  return y;
}

}  // namespace treadle::testing::reference
