#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "treadle/models/trainable.h"
#include "treadle/train/data/prepare.h"

namespace treadle::train {

/// Whether a pass keeps only each block's input, and computes the rest again for the gradients.
enum class Recompute { where_needed, always, never };

/// What is unset depends on the kind of run; docs/training.md has the table.
struct TrainOptions {
  /// What `load_model` takes, or a configuration as a .json file, which starts from random weights.
  std::string model;
  std::filesystem::path data;
  std::filesystem::path output;
  /// Its `seed` also orders the data, and `load.context` bounds a sample.
  TrainableOptions trainable;

  Overlong overlong = Overlong::refuse;
  bool raw = false;
  std::optional<double> held_out;     // the fraction of the records
  std::filesystem::path token_cache;  // a folder that several runs may share; empty keeps the tokens in the output

  std::optional<int64_t> steps;
  std::optional<int64_t> epochs;
  int64_t batch_tokens = 1024;  // in a step, for each rank
  int64_t pass_tokens = 512;    // in one forward and backward pass, which sets the memory needed
  Recompute recompute = Recompute::where_needed;
  /// What products round their factors to: bf16, which is for CUDA and its default, or f32. Weights are always f32.
  std::optional<DType> precision;

  std::string optimizer = "adamw";  // or sgd, adagrad, lamb, muon
  std::string schedule = "cosine";  // as `optim::parse_decay` takes it
  std::optional<double> learning_rate;
  std::optional<int64_t> warmup_steps;
  std::optional<double> weight_decay;
  double clip = 1;  // the largest norm of a step's gradient; 0 is any
  std::optional<double> balance_weight;

  std::optional<int64_t> save_every;  // steps; unset saves every five minutes
  std::optional<int64_t> evaluate_every;
  bool resume = false;
};

}  // namespace treadle::train
