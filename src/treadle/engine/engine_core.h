#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "treadle/engine/generation.h"
#include "treadle/engine/options.h"
#include "treadle/engine/runner.h"
#include "treadle/engine/scheduler.h"
#include "treadle/engine/stats.h"

namespace treadle {

/// What an engine and its streams share: the requests under way, and the loop from scheduler to runner and back.
class EngineCore {
 public:
  EngineCore(LoadedModel model, EngineOptions options);
  EngineCore(const EngineCore&) = delete;
  EngineCore& operator=(const EngineCore&) = delete;

  std::shared_ptr<Generation> submit(Request request);
  bool step();
  void cancel(Generation& generation) { finish(generation, FinishReason::cancelled); }

  EngineStats stats() const;
  const LoadedModel& model() const { return model_; }
  Trace* trace() const { return options_.trace; }

 private:
  /// A request's part in a step, and where its results will be.
  struct Member {
    std::shared_ptr<Generation> generation;  // a callback may drop its stream during the step
    Chunk chunk;
    std::optional<int64_t> sampled_row;
    std::optional<int64_t> first_reported_row;
  };

  static StepWork assign_rows(std::vector<Member>& members);
  void run(std::vector<Member>& members);
  void deliver(const Member& member, const StepOutput& output);
  void finish(Generation& generation, FinishReason reason, std::exception_ptr error = nullptr);

  LoadedModel model_;
  EngineOptions options_;
  Scheduler scheduler_;
  Runner runner_;
  std::unordered_map<const Sequence*, std::shared_ptr<Generation>> unfinished_;
  int pass_ = 0;
  bool stepping_ = false;
};

}  // namespace treadle
