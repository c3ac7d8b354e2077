#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "treadle/engine/encoding.h"
#include "treadle/engine/job.h"

namespace treadle {

/// An encoding request from submission to its end. Each of its texts is a job, but only a step's worth of them stand in
/// the scheduler's line at a time, so a long request takes turns with those that come after it.
class TextBatch {
 public:
  /// Refuses a request that the model cannot serve. The model must outlive it.
  TextBatch(EncodingRequest request, const LoadedModel& model);

  /// The jobs that bring its part of the line up to that many tokens.
  std::vector<std::shared_ptr<Job>> refill(int64_t tokens);
  /// Those of its jobs that may be unfinished.
  const std::vector<std::shared_ptr<Job>>& jobs() const { return jobs_; }
  /// The texts that have no job yet.
  int64_t held_back() const { return std::ssize(request_.texts) - next_; }

  /// Ends it without a result, unless it has ended. Its jobs are the caller's to end.
  void abandon() { is_abandoned_ = is_abandoned_ || !finished(); }
  bool finished() const { return is_abandoned_ || encoded_ == std::ssize(request_.texts); }
  /// Once it has finished. It throws for an abandoned request.
  const Encoded& result() const;

 private:
  class Text;

  const LoadedModel& model_;
  EncodingRequest request_;
  std::vector<std::shared_ptr<Job>> jobs_;
  int64_t next_ = 0;
  int64_t encoded_ = 0;
  Encoded result_;
  bool is_abandoned_ = false;
  std::exception_ptr error_;
};

}  // namespace treadle
