#include "treadle/nn/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "treadle/base/format.h"

namespace treadle {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Moves from `frequency` at a share of 0 to `frequency / factor` at 1.
float slowed(float frequency, double factor, double share) {
  const auto slow = static_cast<float>(std::clamp(share, 0.0, 1.0));
  return frequency / static_cast<float>(factor) * slow + frequency * (1 - slow);
}

void apply(const LinearScaling& scaling, const RopeOptions& /*options*/, std::vector<float>& frequencies) {
  for (float& frequency : frequencies) frequency /= static_cast<float>(scaling.factor);
}

void apply(const PairScaling& scaling, const RopeOptions& options, std::vector<float>& frequencies) {
  if (scaling.factors.size() != frequencies.size()) {
    fail(ErrorKind::invalid_argument, "RoPE of width {} needs {} factors, but has {}.", options.width,
         frequencies.size(), scaling.factors.size());
  }
  // GGUF stops a pair with a factor of 1e30, whose sines would make slow, subnormal products.
  constexpr float stopping = 1e20f;
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] = scaling.factors[pair] < stopping ? frequencies[pair] / scaling.factors[pair] : 0;
  }
}

void apply(const Llama3Scaling& scaling, const RopeOptions& /*options*/, std::vector<float>& frequencies) {
  for (float& frequency : frequencies) {
    const double turns = static_cast<double>(scaling.original_length) * frequency / turn;
    const double share = (scaling.high_turns - turns) / (scaling.high_turns - scaling.low_turns);
    frequency = slowed(frequency, scaling.factor, share);
  }
}

void apply(const YarnScaling& scaling, const RopeOptions& options, std::vector<float>& frequencies) {
  const auto width = static_cast<double>(options.width);
  const auto pair_with = [&](double turns) {
    return width * std::log(static_cast<double>(scaling.original_length) / (turns * turn)) /
           (2 * std::log(options.theta));
  };
  const double fast = pair_with(scaling.high_turns);
  const double slow = pair_with(scaling.low_turns);
  const double first = std::max(scaling.truncate ? std::floor(fast) : fast, 0.0);
  const double last = std::min(scaling.truncate ? std::ceil(slow) : slow, width - 1);
  const double span = last == first ? 0.001 : last - first;
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] = slowed(frequencies[pair], scaling.factor, (static_cast<double>(pair) - first) / span);
  }
}

void apply(const ProportionalScaling& scaling, const RopeOptions& options, std::vector<float>& frequencies) {
  const auto turning = static_cast<size_t>(scaling.share * static_cast<double>(options.width) / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    frequencies[pair] = pair < turning ? frequencies[pair] / static_cast<float>(scaling.factor) : 0;
  }
}

}  // namespace

double yarn_magnitude(double factor, double weight) { return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor); }

std::vector<float> rope_frequencies(const RopeOptions& options) {
  if (options.width <= 0 || options.width % 2 != 0) {
    fail(ErrorKind::invalid_argument, "RoPE turns pairs, so its width must be even and positive, not {}.",
         options.width);
  }
  std::vector<float> frequencies(options.width / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(options.width);
    frequencies[pair] = 1 / std::pow(static_cast<float>(options.theta), exponent);
  }
  std::visit([&](const auto& scaling) { apply(scaling, options, frequencies); }, options.scaling);
  return frequencies;
}

Rope::Rope(const Weights& weights, const RopeOptions& options)
    : frequencies(weights.constant(rope_frequencies(options))), attributes{.interleaved = options.interleaved} {
  if (const auto* yarn = std::get_if<YarnScaling>(&options.scaling)) {
    attributes.scale = static_cast<float>(yarn->magnitude.value_or(yarn_magnitude(yarn->factor)));
  } else if (const auto* pairs = std::get_if<PairScaling>(&options.scaling)) {
    attributes.scale = static_cast<float>(pairs->magnitude);
  }
}

}  // namespace treadle
