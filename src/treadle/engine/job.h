#pragma once

#include <exception>

#include "treadle/engine/execution/row_reader.h"
#include "treadle/engine/request.h"
#include "treadle/engine/scheduling/sequence.h"

namespace treadle {

class Generation;

/// What the engine's loop knows of one sequence from submission to its end: a generation, or a text of an encoder.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// Notes that a chunk is about to be computed, and returns whether it is the first.
  virtual bool begin(const Chunk& chunk) = 0;
  /// For how many of a chunk's tokens, from the first, it wants the model's output.
  virtual int64_t reported_rows(const Chunk& chunk) const = 0;
  /// Takes those rows, which begin at `first_row` of the step's output. What it throws fails this job.
  virtual void report(const Chunk& chunk, RowReader& output, int64_t first_row) = 0;
  virtual void finish(FinishReason reason, std::exception_ptr error) = 0;
  virtual bool finished() const = 0;

  /// Null for a job that samples nothing and leaves nothing in the prefix cache.
  virtual Generation* generation() { return nullptr; }
  Sequence& sequence() { return sequence_; }

 private:
  Sequence sequence_;
};

}  // namespace treadle
