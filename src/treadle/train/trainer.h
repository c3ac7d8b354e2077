// Fine-tunes or pretrains a model on a file of text. See docs/training.md.
//
//   train::Trainer trainer({.model = "model.gguf", .data = "chats.jsonl", .output = "my-adapter",
//                           .trainable = {.lora_rank = 16}});
//   const train::History history = trainer.run();
#pragma once

#include <functional>
#include <memory>

#include "treadle/train/group.h"
#include "treadle/train/history.h"
#include "treadle/train/options.h"

namespace treadle::train {

/// Any may be empty.
struct Observer {
  /// These two are called on the leading rank, after each step and each evaluation.
  std::function<void(const History&)> on_step;
  std::function<void(const HeldOutLoss&)> on_held_out;
  /// Asked after each pass. Once it is true on any rank, the run saves a checkpoint and returns unfinished.
  std::function<bool()> should_stop;
};

class Trainer {
 public:
  /// Loads the model, checks and tokenizes the data and reads any checkpoint to resume. Without a group it is alone.
  explicit Trainer(const TrainOptions& options, std::shared_ptr<Group> group = nullptr);
  ~Trainer();

  /// Trains, and leaves the adapter or the model in the output folder. After an error, such as a loss that is not
  /// finite, the last checkpoint is as it was. Call it once.
  const History& run(const Observer& observer = {});

  /// Of the whole run, which is unfinished while its history has fewer.
  int64_t steps() const;
  const TrainableModel& model() const;

 private:
  class Run;

  std::unique_ptr<Run> run_;
};

}  // namespace treadle::train
