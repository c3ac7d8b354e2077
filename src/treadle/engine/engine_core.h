#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "treadle/engine/encoding/text_batch.h"
#include "treadle/engine/execution/runner.h"
#include "treadle/engine/generation.h"
#include "treadle/engine/options.h"
#include "treadle/engine/scheduling/scheduler.h"
#include "treadle/engine/speculation/speculation.h"
#include "treadle/engine/stats.h"

namespace treadle {

/// What an engine and its requests share: the jobs under way, and the loop from scheduler to runner and back.
///
/// A step is launched (planned, and its forward pass queued), sampled, and collected. Running ahead puts the next
/// step's launch before this one's collection, so the device is never idle. Its sampling still comes after, and so sees
/// the penalties and masks that follow from this step's tokens.
class EngineCore {
 public:
  EngineCore(LoadedModel model, EngineOptions options);
  EngineCore(const EngineCore&) = delete;
  EngineCore& operator=(const EngineCore&) = delete;

  std::shared_ptr<Generation> submit(Request request);
  std::shared_ptr<TextBatch> submit(EncodingRequest request);
  bool step();
  void cancel(Job& job) { finish(job, FinishReason::cancelled); }
  void cancel(TextBatch& batch);

  EngineStats stats() const;
  const LoadedModel& model() const { return model_; }
  Trace* trace() const { return options_.trace; }

 private:
  /// A job's part in a step, and where its results will be.
  struct Member {
    std::shared_ptr<Job> job;          // a callback may drop its request during the step
    Generation* generation = nullptr;  // the job, if it is one
    Chunk chunk;
    bool is_last = false;                // whether the chunk reaches the last token that is known
    int32_t first_probability_row = -1;  // of a draft that goes to `verify_draft`
    std::optional<int32_t> first_sampled_row;
    std::optional<int32_t> first_reported_row;

    bool chooses() const { return is_last && generation != nullptr && generation->generates(); }
  };

  struct Step {
    std::vector<Member> members;
    SamplingWork work;
    Runner::Run run;
    int pass = 0;
    double start_ms = 0;
    bool only_decodes = false;
  };

  void add(std::shared_ptr<Job> job);
  void refill();
  void advance();
  bool may_follow(const Step& step);
  void launch(std::optional<Step>& step);
  void add_drafts(Step& step, Plan& plan);
  static std::vector<int32_t> assign_rows(Step& step);
  void sample(Step& step);
  void collect(Step& step);
  void deliver(const Member& member, const Step& step, std::span<const TokenId> tokens, RowReader& output);
  std::optional<FinishReason> accept_tokens(const Member& member, const Step& step, std::span<const TokenId> tokens);
  void finish(Job& job, FinishReason reason, std::exception_ptr error = nullptr);

  LoadedModel model_;
  EngineOptions options_;
  Scheduler scheduler_;
  bool runs_ahead_;
  Speculation speculation_;
  Runner runner_;
  std::unordered_map<const Sequence*, std::shared_ptr<Job>> unfinished_;
  std::vector<std::shared_ptr<TextBatch>> batches_;  // unfinished, but for those that the last step ended
  std::optional<Step> queued_;                       // sampled, but not collected
  std::optional<Step> next_;                         // only within `step`
  double collected_ms_ = 0;
  EngineStats totals_;
  bool stepping_ = false;
};

}  // namespace treadle
