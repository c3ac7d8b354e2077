// Rotary position embeddings, and the ways to stretch them past the length of a model's first training.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "treadle/nn/weights.h"
#include "treadle/ops/position/rope.h"

namespace treadle {

/// Slows every pair by `factor`.
struct LinearScaling {
  double factor = 1;
};

/// Slows each pair by its own factor. This is LongRoPE, and the form in which GGUF files store Llama 3's scaling.
struct PairScaling {
  std::vector<float> factors;  // [width / 2]
  double magnitude = 1;        // of the cosine and the sine
};

/// Slows the pairs that turn fewer than `low_turns` times in the original length, keeps those that turn more than
/// `high_turns` times, and blends between them by their turns.
struct Llama3Scaling {
  double factor = 1;
  int64_t original_length = 0;
  double low_turns = 1;
  double high_turns = 4;
};

/// YaRN: like Llama 3's, but it blends by a pair's index, and enlarges the queries and the keys.
struct YarnScaling {
  double factor = 1;
  int64_t original_length = 0;
  double low_turns = 1;             // beta_slow
  double high_turns = 32;           // beta_fast
  bool truncate = true;             // whether the blend starts and ends on whole indices
  std::optional<double> magnitude;  // of the cosine and the sine; yarn_magnitude(factor) where it is absent
};

double yarn_magnitude(double factor, double weight = 1);

/// Gemma 4's: the frequencies are those of the whole width, but only the first pairs turn.
struct ProportionalScaling {
  double share = 1;  // of the pairs
  double factor = 1;
};

using RopeScaling = std::variant<LinearScaling, PairScaling, Llama3Scaling, YarnScaling, ProportionalScaling>;

struct RopeOptions {
  int64_t width = 0;  // how many of a head's values turn
  double theta = 10000;
  RopeScaling scaling;
  bool interleaved = false;
};

/// Radians for each position, [width / 2]. They are computed in f32, as they were when the model was trained.
std::vector<float> rope_frequencies(const RopeOptions& options);

/// The arguments that the RoPE ops take. Copies share the frequencies.
struct Rope {
  Rope(const Weights& weights, const RopeOptions& options);

  Tensor frequencies;
  RopeAttributes attributes;
};

}  // namespace treadle
